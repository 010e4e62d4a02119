"""Carries out each posted form once, however often a double click or a reload sends it.

`{% csrf_token %}` differs each time a form is rendered, so the token and the values together identify one
submission. A view that has changed something must answer with a redirect, and repeats get the same redirect.
"""

import logging
from collections.abc import Callable
from functools import wraps
from http import HTTPStatus
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponseRedirect
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.utils.deprecation import MiddlewareMixin
from django.views.decorators.csrf import csrf_protect

from models_app.accounts import submissions
from models_app.db import OUTAGES
from models_app.forms.requests import post_digest
from models_app.web.outages import outage_page

logger = logging.getLogger(__name__)


class PostOnceMiddleware(MiddlewareMixin):
    def process_view(
        self, request: HttpRequest, view: Callable[..., Any], *_: Any
    ) -> HttpResponseBase | None:
        # The API has idempotency keys instead, and a repeated login needs its own cookie.
        if getattr(view, "csrf_exempt", False) or not getattr(view, "login_required", True):
            return None
        try:
            return _answer_to_repeat(request)
        except OUTAGES as error:
            return outage_page(error)

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        digest = getattr(request, "claimed_post", None)
        if digest is None:
            return response
        try:
            if isinstance(response, HttpResponseRedirect):
                submissions.finish(digest, response.url, _told(request))
            elif response.status_code == HTTPStatus.INTERNAL_SERVER_ERROR:
                # The view may have changed something before it failed, so block repeats, with no redirect.
                submissions.finish(digest, "", "")
            else:
                submissions.release(digest)
        except OUTAGES as error:
            logger.warning("The end of a form could not be noted: %s", error)
        return response


def protect_form(view: Callable[..., HttpResponseBase]) -> Callable[..., HttpResponseBase]:
    """CSRF and run-once protection for the inner part of a `csrf_exempt` view that checks access first."""

    @csrf_protect
    @wraps(view)
    def protected(request: HttpRequest, *args: Any) -> HttpResponseBase:
        return _answer_to_repeat(request) or view(request, *args)

    return protected


def _answer_to_repeat(request: HttpRequest) -> HttpResponseBase | None:
    """The response to a form that was already submitted, or None after claiming a first submission."""
    if request.method != "POST" or not request.user.is_authenticated:
        return None
    return _claim(request, post_digest(request, "once"))


def answer_across_logins(request: HttpRequest) -> HttpResponseBase | None:
    """The same, for a `login_not_required` view whose change ends the session that its repeats carry."""
    digest = post_digest(request, "once", by_user=False)
    answer = _claim(request, digest)
    if digest and answer is None and not request.user.is_authenticated:
        submissions.release(digest)  # it is no repeat, and will not be carried out
    return answer


def _claim(request: HttpRequest, digest: str | None) -> HttpResponseBase | None:
    earlier = submissions.claim(digest) if digest else None
    if earlier is None:
        request.claimed_post = digest  # type: ignore[attr-defined]
        return None
    if not earlier.location:
        return render(request, "409.html", status=HTTPStatus.CONFLICT)
    if earlier.said:
        messages.info(request, f"That form was sent again, and ran only the first time: {earlier.said}")
    return HttpResponseRedirect(earlier.location)


def _told(request: HttpRequest) -> str:
    storage: Any = messages.get_messages(request)
    said = " ".join(map(str, storage))
    storage.used = False  # the next page must still show them
    return said
