"""The Celery application. Tasks add themselves to its schedule."""

from typing import Any

from celery import Celery, signals
from django.conf import settings
from kombu.transport import filesystem, virtual

#: Long jobs have a queue and a process of their own, so that they never hold up a sweep.
SWEEPS, JOBS = "kaireon-sweeps", "kaireon-jobs"


class FolderChannel(filesystem.Channel):
    def _get(self, queue: str) -> Any:
        try:
            return super()._get(queue)  # type: ignore[misc]
        except ValueError:
            # kombu can pick a file up before it is written, which would stop the worker. The message was
            # only a reminder to sweep, and the next one is on its way.
            raise virtual.Empty from None  # type: ignore[attr-defined]


class FolderTransport(filesystem.Transport):
    Channel = FolderChannel


# Celery's Django fix-up would reconnect to the database for every task, so sweeps tend their own connections.
app = Celery("kaireon", fixups=[], include=["models_app.tasks"])
app.conf.update(
    broker_url=settings.BROKER_URL,
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    task_default_queue=SWEEPS,
    task_ignore_result=True,
    worker_enable_remote_control=False,
    worker_redirect_stdouts=False,
    worker_cancel_long_running_tasks_on_connection_loss=False,
    beat_scheduler="celery.beat:Scheduler",
    beat_max_loop_interval=1,
)
if settings.BROKER_URL is None:
    _folder = settings.DATA_DIR / "queue"
    _folder.mkdir(exist_ok=True)
    app.conf.update(
        broker_url="filesystem://",
        broker_transport=f"{__name__}:FolderTransport",
        broker_transport_options={
            "data_folder_in": str(_folder),
            "data_folder_out": str(_folder),
            "control_folder": str(_folder / "control"),
            "polling_interval": 0.2,
        },
    )


@signals.setup_logging.connect
def _keep_djangos_logging(**_: Any) -> None:
    """Any receiver of this signal stops Celery from replacing the logging configuration."""
