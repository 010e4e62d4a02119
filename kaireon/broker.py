"""How Celery connects to each kind of broker: Redis, AMQP, or files in the data folder."""

import ssl
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from celery import Celery
from kombu.exceptions import OperationalError
from kombu.transport import filesystem, virtual
from redis.exceptions import RedisError

#: A broker connection that does not answer for this long is dropped and reopened, usually within 20 s.
#: While the broker is down, Celery tries it again at least every 32 s.
SILENCE_SECONDS = 5


class FolderChannel(filesystem.Channel):
    # kombu keeps bindings in files for fanout, which we do not use, and one process can read such a file
    # while another is still creating it.
    supports_fanout = False
    get_table = virtual.Channel.get_table  # type: ignore[assignment]

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        try:
            return super()._get(queue)
        except ValueError:
            # kombu can pick a file up before it is written, which would stop the worker. The message was
            # only a reminder to sweep, and the next one is on its way.
            raise virtual.Empty from None


class FolderTransport(filesystem.Transport):
    Channel = FolderChannel


def celery_settings(url: str | None, data_dir: Path) -> dict[str, Any]:
    if url is None:
        return _folder_settings(data_dir / "queue")
    return _redis_settings(url) if url.startswith("redis") else _amqp_settings(url)


def _folder_settings(folder: Path) -> dict[str, Any]:
    folder.mkdir(exist_ok=True)
    return {
        "broker_url": "filesystem://localhost",
        "broker_transport": f"{__name__}:FolderTransport",
        "broker_transport_options": {
            "data_folder_in": str(folder),
            "data_folder_out": str(folder),
            "polling_interval": 0.2,
        },
    }


def _redis_settings(url: str) -> dict[str, Any]:
    # kombu checks no certificate unless it is given options. Those in the URL replace these, and then
    # redis-py's defaults apply, which are the same. So `?ssl_ca_certs=FILE` can name a private authority.
    tls = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
    return {
        "broker_url": url,
        "broker_use_ssl": tls if url.startswith("rediss:") else False,
        "broker_transport_options": {
            "socket_timeout": SILENCE_SECONDS,
            "socket_connect_timeout": SILENCE_SECONDS,
            "health_check_interval": SILENCE_SECONDS,  # for a worker that waits for its next message
        },
    }


def _amqp_settings(url: str) -> dict[str, Any]:
    tls = {"cert_reqs": ssl.CERT_REQUIRED, "server_hostname": urlsplit(url).hostname or "localhost"}
    return {
        "broker_url": url,
        "broker_use_ssl": tls if url.startswith("amqps:") else False,
        "broker_heartbeat": SILENCE_SECONDS,  # the workers'
        "broker_transport_options": {
            "confirm_publish": True,  # beat sends no heartbeats, and otherwise never expects an answer
            "read_timeout": SILENCE_SECONDS,
            "write_timeout": SILENCE_SECONDS,
        },
    }


def refusal(app: Celery) -> str | None:
    """An error message if the broker is a Redis cluster, which Celery cannot use. None if it is just down."""
    if not app.conf.broker_url.startswith("redis"):
        return None
    try:
        with app.connection_for_write() as connection:
            connection.virtual_host = "0"  # a cluster has no other database
            transport: Any = connection.transport
            with transport.create_channel(transport) as channel:
                is_cluster = channel.client.info("cluster").get("cluster_enabled")
    except (RedisError, OperationalError):
        return None
    if not is_cluster:
        return None
    return (
        "KAIREON_BROKER_URL names a Redis in cluster mode, which Celery cannot use. "
        "Give it a Redis with cluster mode off, or RabbitMQ."
    )
