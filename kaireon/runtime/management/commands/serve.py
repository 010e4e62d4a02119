import os
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.db import connection

from kaireon.runtime.first_admin import create_first_admin
from kaireon.runtime.processes import check_broker, worker_processes
from kaireon.runtime.service import free_address, run_service
from models_app.db.setup import agree_on_secret
from models_app.management.base import KaireonCommand, whole_number


class Command(KaireonCommand):
    help = "Migrates the database, then runs the web server, the worker and its schedule."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (127.0.0.1)")
        parser.add_argument("--port", type=whole_number(1, 65535), default=8000, help="the port (8000)")
        parser.add_argument("--workers", type=whole_number(1, 256), default=1, help="web processes (1)")
        parser.add_argument("--no-worker", action="store_true", help="leave the sweeps to `kaireon worker`")

    def check_first(self, **options: Any) -> None:
        self.address = free_address(options["host"], options["port"])
        if not options["no_worker"]:
            check_broker()

    def handle(self, *, host: str, port: int, workers: int, no_worker: bool, **_: Any) -> None:
        if connection.vendor == "postgresql" and not os.environ.get("KAIREON_SECRET_KEY"):
            # Children that are not forked read their settings again, from the environment.
            settings.SECRET_KEY = os.environ["KAIREON_SECRET_KEY"] = agree_on_secret(settings.SECRET_KEY)
        if password := create_first_admin():
            self.stdout.write(
                f"Created the user admin. This message appears only once.\n  Password: {password}"
            )
        url = f"http://{f'[{host}]' if ':' in host else host}:{port}/"
        public = f", behind {settings.PUBLIC_URL}" if settings.PUBLIC_URL else ""
        run_service(
            address=self.address,
            port=port,
            workers=workers,
            others={} if no_worker else worker_processes(),
            banner=f"Kaireon is running at {url}{public}\n"
            f"  Data folder: {settings.DATA_DIR}\nCtrl-C stops it.",
        )
