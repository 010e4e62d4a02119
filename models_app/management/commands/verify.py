from typing import Any

from django.core.management.base import CommandError

from models_app.ledger.verify import recount
from models_app.management.base import KaireonCommand


class Command(KaireonCommand):
    help = "Recounts every arm from the ledger, and exits with 1 if any differs. It is safe under traffic."

    def handle(self, **_: Any) -> None:
        arms = recount()
        wrong = [arm for arm in arms if not arm.agrees]
        for arm in wrong:
            self.stdout.write(
                f"{arm.model_key} {arm.offer_id!r}: the arm has {arm.pulls} pulls, reward {arm.reward} and "
                f"squares {arm.squares}; the ledger gives {arm.ledger_pulls}, {arm.ledger_reward} and "
                f"{arm.ledger_squares}."
            )
        if wrong:
            raise CommandError(f"{len(wrong)} of {len(arms)} arms differ from the ledger.")
        pulls = sum(arm.pulls for arm in arms)
        self.stdout.write(f"All {len(arms)} arms agree with the ledger: {pulls:,} pulls.")
        if not arms:
            self.stderr.write("It may be the wrong database: check KAIREON_DATA_DIR or KAIREON_DATABASE_URL.")
