from typing import Any

from kaireon.runtime.processes import check_broker, worker_processes
from kaireon.runtime.supervisor import supervise
from models_app.management.base import KaireonCommand


class Command(KaireonCommand):
    help = "Runs the Celery worker and its schedule, without the web server."

    def check_first(self, **_: Any) -> None:
        check_broker()

    def handle(self, **_: Any) -> None:
        self.stdout.write("Kaireon's worker is running. Ctrl-C stops it.")
        supervise(worker_processes())
