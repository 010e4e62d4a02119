from django.urls import path, re_path

from models_app.web.files import previews, runs, views

urlpatterns = [
    path("", views.index, name="files"),
    path("export/", views.export, name="files-export"),
    re_path(r"^(?P<kind>import|assign|respond|evaluate)/$", views.upload, name="files-upload"),
    path("uploads/<uuid:job_id>/", previews.preview, name="files-preview"),
    path("lists/<int:list_id>/undo/", views.undo, name="files-undo"),
    path("runs/<uuid:job_id>/", runs.result, name="files-result"),
    path("runs/<uuid:job_id>/download/", runs.download, name="files-download"),
]
