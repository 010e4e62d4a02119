"""A visitor's network address, for the lock-out of logins, and the rate and weight of a browser's calls.

Each proxy appends the address that it was called from to X-Forwarded-For, after whatever the visitor chose to
send. So the header is read from its end, and only for as long as each entry was written by a trusted proxy.
"""

import logging
from functools import cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

from django.conf import settings

logger = logging.getLogger(__name__)

Address = IPv4Address | IPv6Address

_SHARED_SPACE = ip_network("100.64.0.0/10")
#: Where Google Cloud's global load balancers call from. They append the visitor's address and then their own.
_GOOGLE = tuple(map(ip_network, ("35.191.0.0/16", "130.211.0.0/22", "2600:2d00:1:1::/64")))


def visitor_address(peer: str, forwarded_for: str = "") -> str:
    """The address of the nearest caller that is not one of our proxies. `peer` is the connection's."""
    address = parse_address(peer)
    if forwarded_for and _is_proxy_peer(address):
        address = _first_stranger(address, forwarded_for.split(","))
    if isinstance(address, IPv6Address):
        # One subscriber has a whole /64.
        address = IPv6Address(int(address) >> 64 << 64)
    return str(address or "")


def _first_stranger(address: Address | None, entries: list[str]) -> Address | None:
    while entries:
        if address and _is_google(address) and len(entries) > 1:
            entries.pop()
        caller = _parse_entry(entries.pop().strip())
        address = caller or address
        if not (caller and _is_proxy(caller)):
            break
    return address


def _is_proxy_peer(peer: Address | None) -> bool:
    if peer is None or _is_proxy(peer):  # a Unix socket has no address
        return True
    if not (peer.is_private or peer in _SHARED_SPACE):
        return False
    # A private address may as well be a visitor on the same network. A public URL says that there is a proxy.
    if settings.TRUSTED_PROXIES is None and settings.PUBLIC_URL:
        return True
    if settings.TRUSTED_PROXIES != ():
        _warn_of_unknown_proxy()
    return False


def _is_proxy(address: Address) -> bool:
    named = settings.TRUSTED_PROXIES
    if named == ():
        return False
    return address.is_loopback or _is_google(address) or any(address in network for network in named or ())


def is_named_proxy(text: str) -> bool:
    """Whether the operator has said that this address is a proxy's. Its visitors' own are then unknown."""
    address = parse_address(text)
    return address is not None and any(address in network for network in settings.TRUSTED_PROXIES or ())


def _is_google(address: Address) -> bool:
    return any(address in network for network in _GOOGLE)


@cache
def _warn_of_unknown_proxy() -> None:
    logger.warning(
        "X-Forwarded-For came from a private address that is not a trusted proxy, and was ignored. If that "
        "is your proxy, its visitors share one rate limit and one lock-out until KAIREON_TRUSTED_PROXIES "
        "names it."
    )


def forwarded_for(asgi_scope: dict[str, Any]) -> str:
    values = (value for name, value in asgi_scope["headers"] if name == b"x-forwarded-for")
    return b",".join(values).decode("latin-1")


def _parse_entry(text: str) -> Address | None:
    """An address with or without a port, which Azure's gateway and IIS add.

    >>> [str(_parse_entry(text)) for text in ("192.0.2.1:443", "[2001:db8::1]:443", "2001:db8::1", "unknown")]
    ['192.0.2.1', '2001:db8::1', '2001:db8::1', 'None']
    """
    return parse_address(text.strip("[]")) or parse_address(text.rpartition(":")[0].strip("[]"))


def parse_address(text: str) -> Address | None:
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
