import signal
import sys
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from kaireon.runtime.first_admin import create_first_admin
from kaireon.runtime.processes import worker_processes
from kaireon.runtime.service import free_address, run_service
from models_app.accounts.keys import create_key
from models_app.demo.scenarios import CREDIT_CARDS
from models_app.demo.shop import create_shop
from models_app.demo.traffic import ACTOR, create_examples, run_live_traffic
from models_app.management.base import KaireonCommand, whole_number
from models_app.models import AlgorithmModel, Role

_HOST = "127.0.0.1"
_BANNER = """
Kaireon's demo is running. Its traffic is simulated, and its data goes when it stops (Ctrl-C).

  Open:       {url}/
  Username:   admin
  Password:   {password}
  Editor key: {key}

Click around an example shop whose banner and carousel Kaireon chooses: {url}/shop/

Ask which offer to show:

  curl {url}/api/v1/algorithm-models/{model}/score -H 'Authorization: Bearer {key}' \
-H 'Content-Type: application/json' -d '{{"customerId": "c-1"}}'
"""


class Command(KaireonCommand):
    help = "Runs Kaireon on a throwaway data folder, with example models and simulated traffic."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--port", type=whole_number(1, 65535), default=8000, help="the port (8000)")

    def handle(self, *, port: int, **_: Any) -> None:
        address = free_address(_HOST, port)
        # The `kaireon` program gives the demo an empty folder. Started any other way, it might not have one.
        password = None if AlgorithmModel.objects.exists() else create_first_admin()
        if password is None:
            raise CommandError("This database is in use. Run `kaireon demo`, which makes one of its own.")
        self.stderr.write("Simulating three days of history…", style_func=str)
        # Turn signals into a normal exit, so that the folder is removed if the demo is stopped early.
        for signum in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signum, lambda *_: sys.exit())
        create_examples()
        key = create_key(name="demo", role=Role.EDITOR, actor=ACTOR)[1]
        url = f"http://{_HOST}:{port}"
        create_shop(origins=[url, f"http://localhost:{port}"], actor=ACTOR)
        run_service(
            address=address,
            port=port,
            workers=1,
            others={**worker_processes(), "traffic": run_live_traffic},
            banner=_BANNER.format(url=url, password=password, key=key, model=CREDIT_CARDS["key"]),
        )
