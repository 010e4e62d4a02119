from argparse import ArgumentParser
from datetime import timedelta
from typing import Any

from django.utils import timezone

from models_app.accounts.keys import create_key
from models_app.management.base import ACTOR, KaireonCommand, whole_number
from models_app.models import Role


class Command(KaireonCommand):
    help = "Issues an API key, and prints it. Only its hash is stored."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", help="what the key is for")
        parser.add_argument("--role", required=True, choices=Role.values)
        parser.add_argument("--days", type=whole_number(1, 36500), help="expire after this many days (never)")

    def handle(self, *, name: str, role: str, days: int | None, **_: Any) -> None:
        expires_at = timezone.now() + timedelta(days=days) if days else None
        self.stdout.write(create_key(name=name, role=role, actor=ACTOR, expires_at=expires_at)[1])
