"""A visitor's network address, for the lock-out of logins and the limit on browser keys."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

_SHARED_SPACE = ip_network("100.64.0.0/10")


def visitor_address(peer: str, forwarded_for: str = "") -> str:
    """The visitor's address: `peer`, or what X-Forwarded-For says if `peer` could be our own proxy.

    Only the header's last entry is used, since the proxy wrote it. The visitor can forge the others.
    """
    address = parse_address(peer)
    if forwarded_for and (address is None or address.is_private or address in _SHARED_SPACE):
        address = parse_address(forwarded_for.rpartition(",")[2].strip()) or address
    if isinstance(address, IPv6Address):
        # One subscriber has a whole /64.
        address = IPv6Address(int(address) >> 64 << 64)
    return str(address or "")


def forwarded_for(asgi_scope: dict[str, Any]) -> str:
    values = (value for name, value in asgi_scope["headers"] if name == b"x-forwarded-for")
    return b",".join(values).decode("latin-1")


def parse_address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
