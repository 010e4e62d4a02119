"""OpenID Connect's authorization code flow, with state, nonce and PKCE.

Authlib checks the ID token's signature, issuer, audience, nonce and times. Import this module only when
someone signs in, so that an install without a provider never loads Authlib.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import requests
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client.errors import MismatchingIssuerError
from authlib.integrations.django_client import DjangoOAuth2App, OAuth
from django.http import HttpRequest
from joserfc.errors import JoseError

from models_app.accounts.provider import Claims, Provider
from models_app.errors import Forbidden, Invalid, Unavailable

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 5
#: A provider that hangs may hold only this many of the pages' threads, so the login page always has one.
_callers = threading.BoundedSemaphore(4)
#: What Authlib lets through when a provider's documents are not JSON, or lack a part.
_MALFORMED = (JoseError, ValueError, LookupError, TypeError, AttributeError, RuntimeError)


def begin(request: HttpRequest, provider: Provider, callback: str, next_url: str, *, afresh: bool) -> str:
    """Notes a new sign-in in the session, and returns the provider's address for it.

    With `afresh`, the provider asks who the user is even if it knows.
    """
    with _client(provider) as client:
        # Some providers send groups only for this scope, and others refuse a scope that they do not know.
        has_groups = "groups" in client.server_metadata.get("scopes_supported", ())
        scopes = provider.scopes or ("profile", "email", *(["groups"] if has_groups else []))
        scope = " ".join(dict.fromkeys(["openid", *scopes]))
        flow = client.create_authorization_url(callback, scope=scope, prompt="login" if afresh else None)
        client.save_authorize_data(request, redirect_uri=callback, next=next_url, **flow)
        return str(flow["url"])


def finish(request: HttpRequest, provider: Provider) -> tuple[Claims, str]:
    """Returns the checked claims of the user whom the provider has sent back, and `begin`'s `next_url`."""
    # The state comes first: anyone can link here with an `error` of their own words.
    flow = _new_client(provider).framework.get_state_data(request.session, request.GET.get("state"))
    if not flow:
        raise Invalid("This sign-in has expired, or began in another browser. Start again.", "stale_sign_in")
    if error := request.GET.get("error"):
        said = request.GET.get("error_description") or error
        raise Forbidden("provider_refused", f"The provider did not sign you in. It said: “{said[:300]}”")
    with _client(provider) as client:
        token = client.authorize_access_token(request)
        if "id_token" not in token or not token["userinfo"]["sub"]:
            raise ValueError("there is no ID token with a subject")
        claims = token["userinfo"]
        is_whole = provider.groups_in(claims) is not None and {"email", "preferred_username"} & set(claims)
        if not is_whole and "userinfo_endpoint" in client.server_metadata:
            claims = {**client.userinfo(token=token), **claims}
        return claims, flow["next"]


def _new_client(provider: Provider) -> DjangoOAuth2App:
    client: Any = OAuth().register(
        "provider",
        issuer=provider.issuer,
        server_metadata_url=f"{provider.issuer.rstrip('/')}/.well-known/openid-configuration",
        client_id=provider.client_id,
        client_secret=provider.client_secret,
        client_kwargs={"code_challenge_method": "S256", "default_timeout": TIMEOUT_SECONDS},
    )
    return client


@contextmanager
def _client(provider: Provider) -> Iterator[DjangoOAuth2App]:
    """Yields a client that has just read the discovery document, and words its failures for the user.

    Nothing is cached. So new signing keys work at once, and nobody is sent to a provider that is down.
    """
    if not _callers.acquire(blocking=False):
        raise Unavailable("provider_busy", "Other sign-ins are waiting for the provider. Try again shortly.")
    try:
        client = _new_client(provider)
        methods = client.load_server_metadata().get("token_endpoint_auth_methods_supported", ())
        if "client_secret_post" in methods and "client_secret_basic" not in methods:
            client.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"
        yield client
    except (requests.RequestException, AuthlibBaseError, *_MALFORMED) as error:
        said = f"The provider at {provider.issuer} {_failure(error)}"
        logger.warning("Single sign-on failed. %s", said)
        raise Unavailable("provider_failed", said) from None
    finally:
        _callers.release()


def _failure(error: Exception) -> str:
    if isinstance(error, requests.exceptions.SSLError):
        return "has a certificate that Kaireon does not trust. An admin can set REQUESTS_CA_BUNDLE."
    if isinstance(error, requests.ConnectionError | requests.Timeout):
        return "cannot be reached. Try again later, or log in with a password."
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"answered with HTTP {error.response.status_code}. Try again later, or tell an admin."
    if isinstance(error, MismatchingIssuerError):
        found = str(error.description).partition(" If the provider")[0]  # the rest is advice for programmers
        return f"has another name. An admin must set KAIREON_OIDC_ISSUER to exactly that. {found[:300]}"
    if isinstance(error, AuthlibBaseError) and error.error in ("invalid_client", "unauthorized_client"):
        return "refused Kaireon. An admin must check KAIREON_OIDC_CLIENT_SECRET and KAIREON_OIDC_CLIENT_ID."
    return f"gave an answer that Kaireon cannot accept. Tell an admin: “{str(error)[:300]}”"
