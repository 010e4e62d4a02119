from django.urls import path

from models_app.web.lab import advisor, compare, plan, tutorial

urlpatterns = [
    path("", tutorial.step_through, name="lab"),
    path("pulls/", tutorial.pulls, name="lab_pulls"),
    path("compare/", compare.compare, name="lab_compare"),
    path("compare/<uuid:job_id>/", compare.long_comparison, name="lab_comparison"),
    path("scenarios/", compare.scenarios, name="lab_scenarios"),
    path("plan/", plan.plan_a_test, name="lab_plan"),
    path("plan/estimate/", plan.estimate, name="plan_estimate"),
    path("advisor/", advisor.choose_model, name="advisors"),
    path("advisor/<str:key>/", advisor.ask, name="advisor"),
    path("advisor/<str:key>/<uuid:job_id>/", advisor.answer, name="advice"),
]
