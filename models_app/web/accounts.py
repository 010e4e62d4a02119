"""Changing one's own password."""

from django.contrib import messages
from django.contrib.auth import authenticate, login, update_session_auth_hash
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponseRedirect
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters

from models_app.forms.access import OwnPasswordForm
from models_app.forms.requests import posted, to_login
from models_app.web.once import answer_across_logins


@sensitive_post_parameters()
@never_cache
@login_not_required  # a repeat comes with a session that the change has ended
def change_password(request: HttpRequest) -> HttpResponseBase:
    if repeat := answer_across_logins(request):
        if isinstance(repeat, HttpResponseRedirect):
            _log_in_again(request)
        return repeat
    if not request.user.is_authenticated:
        return to_login(request)
    if request.user.issuer:
        raise PermissionDenied("You use single sign-on, so change your password at the provider.")
    form = OwnPasswordForm(request.user, posted(request))
    if not form.is_valid():
        return render(request, "registration/password_change.html", {"form": form})
    update_session_auth_hash(request, form.save())
    messages.success(request, "Your password is changed.")
    return redirect("/")


def _log_in_again(request: HttpRequest) -> None:
    """A browser discards a double click's first response, and with it the new session's cookie.

    The repeat holds the new password, so it is checked as any login is.
    """
    username, password = request.POST.get("username"), request.POST.get("new_password1")
    if user := authenticate(request, username=username, password=password):
        login(request, user)
