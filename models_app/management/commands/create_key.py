from argparse import ArgumentParser
from datetime import timedelta
from typing import Any

from django.utils import timezone

from models_app.accounts.keys import create_key
from models_app.management.base import ACTOR, KaireonCommand, whole_number
from models_app.models import ApiKey


class Command(KaireonCommand):
    help = "Issues an API key, and prints it. Only its hash is stored."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", help="what the key is for")
        parser.add_argument("--role", required=True, choices=list(ApiKey.ROLES))
        parser.add_argument(
            "--model",
            dest="models",
            action="append",
            default=[],
            metavar="KEY",
            help="limit it to this model, or to a prefix such as 'shop-*'; repeat it for more (every model)",
        )
        parser.add_argument(
            "--origin",
            dest="origins",
            action="append",
            default=[],
            metavar="URL",
            help="a site that may use a browser key, such as https://shop.example.com; repeat it for more",
        )
        parser.add_argument("--days", type=whole_number(1, 36500), help="expire after this many days (never)")

    def handle(
        self, *, name: str, role: str, models: list[str], origins: list[str], days: int | None, **_: Any
    ) -> None:
        expires_at = timezone.now() + timedelta(days=days) if days else None
        issued = create_key(
            name=name, role=role, models=models, origins=origins, expires_at=expires_at, actor=ACTOR
        )
        self.stdout.write(issued[1])
