"""Starting the service, for `serve` and `demo`."""

import os
import socket
from collections.abc import Callable, Mapping
from functools import partial
from http.client import HTTPConnection, HTTPException
from importlib import import_module

from django.core.management.base import CommandError

from kaireon.runtime.supervisor import supervise
from kaireon.runtime.web import serve_web


def free_address(host: str, port: int) -> str:
    """The host's IP address, if the port is free there. The web server would share a taken port silently."""
    try:
        family, _, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        socket.create_server(address, family=family).close()
    except UnicodeError:
        raise CommandError("--host must be a host's name or an IP address.") from None
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise CommandError(
            f"Cannot listen on {host} port {port}: {cause}. Choose another --port or --host."
        ) from None
    return str(address[0])


def run_service(
    *, address: str, port: int, workers: int, others: Mapping[str, Callable[[], None]], banner: str
) -> None:
    """Serves until a signal comes, and prints the banner once requests are answered."""
    import_module("kaireon.urls")  # before the fork, so that the processes share it

    def announce() -> bool:
        probe = HTTPConnection({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address), port, timeout=5)
        try:
            probe.request("GET", "/healthz")
            probe.getresponse()
        except (OSError, HTTPException):
            return False
        finally:
            probe.close()
        print(banner, flush=True)
        return True

    supervise({"web": partial(serve_web, address, port, workers), **others}, announce)
