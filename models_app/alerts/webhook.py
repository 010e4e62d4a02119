"""Posts an alert to the webhook. Its address is a secret, and so appears in no log and on no page."""

import logging
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3

from models_app.alerts.formats import Json, body

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 5


class Failure(NamedTuple):
    problem: str
    #: The webhook is up, and may well accept other alerts.
    refused: bool = False
    #: Sending it again unasked could do harm.
    final: bool = False


def post(url: str, alert: Json) -> Failure | None:
    sender = ThreadPoolExecutor(1)  # for an overall timeout: urllib3's starts afresh at each read
    try:
        failure = _failure(sender.submit(_send, url, body(url, alert)).result(TIMEOUT_SECONDS))
    except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
        route = " through the proxy" if _proxy_for(url) else ""
        failure = Failure(f"The webhook could not be reached{route} ({type(error).__name__}).")
    finally:
        sender.shutdown(wait=False)
    if failure:
        logger.warning("An alert was not delivered. %s", failure.problem)
    return failure


def _failure(status: int) -> Failure | None:
    if status < 300:
        return None
    if status < 400:  # some receivers act on a post and then redirect, so each retry would be a duplicate
        return Failure(f"The webhook answered {status}, a redirect.", refused=True, final=True)
    return Failure(f"The webhook answered {status}.", refused=status < 500 and status not in (408, 429))


def _send(url: str, message: Json) -> int:
    address = urllib3.util.parse_url(url)
    with _connections(_proxy_for(url)) as pool:
        response = pool.request(
            "POST",
            address._replace(auth=None).url,
            json=message,
            headers=urllib3.make_headers(basic_auth=_credentials(address)),
            timeout=TIMEOUT_SECONDS,
            retries=False,
            redirect=False,
            preload_content=False,
        )
        response.close()
    return response.status


def _proxy_for(url: str) -> str | None:
    """The proxy that HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY choose for this address."""
    address, proxies = urlsplit(url), getproxies()
    named = proxies.get(address.scheme) or proxies.get("all")
    if not named or proxy_bypass(address.netloc.rpartition("@")[2]):
        return None
    return named if "://" in named else f"http://{named}"


def _connections(proxy_url: str | None) -> urllib3.PoolManager:
    if proxy_url is None:
        return urllib3.PoolManager()
    proxy = urllib3.util.parse_url(proxy_url)
    if str(proxy.scheme).startswith("socks"):
        return _socks_connections(proxy)
    headers = urllib3.make_headers(proxy_basic_auth=_credentials(proxy))
    return urllib3.ProxyManager(proxy._replace(auth=None).url, proxy_headers=headers)


def _socks_connections(proxy: urllib3.util.Url) -> urllib3.PoolManager:
    from urllib3.contrib.socks import SOCKSProxyManager  # loaded only where there is such a proxy

    # Desktops write a bare socks://, which urllib3 does not know.
    scheme = "socks5h" if proxy.scheme == "socks" else proxy.scheme
    user, _, password = (proxy.auth or "").partition(":")
    address = proxy._replace(scheme=scheme, auth=None).url
    return SOCKSProxyManager(address, unquote(user) or None, unquote(password) or None)


def _credentials(address: urllib3.util.Url) -> str | None:
    if not address.auth:
        return None
    user, _, password = address.auth.partition(":")
    return unquote(f"{user}:{password}", "latin-1")  # urllib3 encodes it back into the same bytes
