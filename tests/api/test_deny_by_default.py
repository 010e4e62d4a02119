"""A view method is refused unless it says who may call it."""

import pytest
from django.urls import path
from rest_framework.response import Response
from rest_framework.views import APIView

from models_app.api.endpoint import ApiView, endpoint
from tests.support import Api


class HalfDeclared(ApiView):
    @endpoint("declared", tag="Tests", needs="read")
    def get(self, caller):
        return {"role": caller.role}

    def post(self, request):
        return Response("secret")


class PlainDrf(APIView):
    def get(self, request):
        return Response("secret")


urlpatterns = [path("api/v1/half", HalfDeclared.as_view()), path("api/v1/plain", PlainDrf.as_view())]


@pytest.fixture
def forgetful_views(settings):
    settings.ROOT_URLCONF = type("Urls", (), {"urlpatterns": urlpatterns})


@pytest.mark.parametrize(("method", "url"), [("POST", "half"), ("GET", "plain"), ("OPTIONS", "plain")])
def test_a_method_that_forgets_endpoint_is_refused_even_to_an_admin(api, forgetful_views, method, url):
    assert api.error(method, url)["status"] == 403
    assert Api().error(method, url)["status"] == 401


def test_a_declared_method_beside_it_still_works(api, forgetful_views):
    assert api.ok("GET", "half") == {"role": "admin"}
    assert api.send("HEAD", "half") == (200, None)


@pytest.mark.parametrize("method", ["DELETE", "OPTIONS", "DISPATCH"])
def test_a_method_that_a_view_lacks_is_a_405_for_anyone(api, method):
    for caller in (api, Api()):
        assert caller.error(method, "algorithm-models")["code"] == "method_not_allowed"


@pytest.mark.parametrize("url", ["/healthz", "/api/v1/schema", "/api/docs/"])
def test_the_public_views_need_no_key(db, client, url):
    assert client.get(url).status_code == 200
