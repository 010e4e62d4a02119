"""A result in words and small tables, the same in a terminal and on a page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from models_app.tables.cells import quoted

Result = dict[str, Any]
_SHOWN = 50


@dataclass(frozen=True)
class Listing:
    """`total` counts the rows that there are, of which `rows` may be only the first."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    total: int
    numeric: Sequence[int] = ()

    @property
    def more(self) -> int:
        return self.total - len(self.rows)


@dataclass
class Summary:
    headline: str
    listings: list[Listing] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    columns: str = ""
    doubtful: bool = False


def _listing(
    title: str, header: Sequence[str], rows: list[list[str]], total: int = 0, numeric: Sequence[int] = ()
) -> Listing:
    return Listing(title, header, rows[:_SHOWN], total or len(rows), numeric)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value == int(value) else f"{value:,.2f}"


def _import(result: Result) -> Summary:
    arms, model = result["arms"], result["model"]
    held = (
        f"{sum(arm['pulls'] for arm in arms.values()):,} pulls of {len(arms):,} offer{'s' * (len(arms) != 1)}"
    )
    done, planned = {
        "created": (f"Created {model} with {held}.", f"This will create {model} with {held}."),
        "added": (f"Added {held} to {model}.", f"This will add {held} to {model}."),
        "replaced": (
            f"The opening balance of {model} is now {held}.",
            f"This will make the opening balance {held}.",
        ),
        "unchanged": (
            f"{model} already holds this file, so nothing changed.",
            f"{model} already holds this file.",
        ),
    }[result["status"]]
    if result["snapshotId"] and result["status"] != "created":
        done += f" To undo it, restore snapshot {result['snapshotId']}."
    rows = [
        [offer, f"{n:,}", _number(reward), f"{reward / n:.4f}" if n else "–"]
        for offer, arm in arms.items()
        for n, reward in [(arm["pulls"], arm["totalReward"])]
    ]
    listing = _listing("In the file", ["Offer", "Pulls", "Reward", "Mean"], rows, numeric=(1, 2, 3))
    return Summary(planned if result["dryRun"] else done, [listing])


def _assign(result: Result) -> Summary:
    size = result["rows"]
    headline = (
        f"This will assign {size:,} rows, in about these shares."
        if result["dryRun"]
        else f"Assigned {size:,} rows."
    )
    rows = [[offer, f"{count:,}", f"{count / size:.1%}"] for offer, count in result["offers"].items()]
    return Summary(headline, [_listing("Offers", ["Offer", "Rows", "Share"], rows, numeric=(1, 2))])


def _respond(result: Result) -> Summary:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in result["ignoredBecause"].items())
    meanings = {
        "recorded": "new, and learned from",
        "duplicate": "reported before, so not counted again",
        "ignored": f"stored, but not learned from: {reasons}" if reasons else "stored, but not learned from",
        "unmatched": "no such decision",
        "rejected": "not usable",
    }
    tally = [[status.capitalize(), f"{result[status]:,}", meaning] for status, meaning in meanings.items()]
    problems = [[str(problem["row"]), problem["id"], problem["message"]] for problem in result["problems"]]
    return Summary(
        f"{'This will record' if result['dryRun'] else 'Recorded'} {result['recorded']:,} of "
        f"{result['rows']:,} rows.",
        [
            _listing("Receipts", ["Status", "Rows", "Meaning"], tally, numeric=(1,)),
            _listing(
                "Rows not used", ["Row", "Id", "Why"], problems, result["unmatched"] + result["rejected"]
            ),
        ],
    )


def _evaluate(result: Result) -> Summary:
    rows = [["Decisions", f"{result['rows']:,}"], ["Observed mean reward", f"{result['observed']:.6f}"]]
    headline = "This estimate cannot be trusted."
    if result["snips"] is not None:
        interval = "{:.6f} to {:.6f}".format(*result["interval"])
        rows += [
            ["IPS", f"{result['ips']:.6f}"],
            ["SNIPS", f"{result['snips']:.6f}"],
            ["95% interval", interval],
        ]
    if result["reliable"]:
        headline = f"{result['policy']} would have earned about {result['snips']:.4g} a decision."
    rows.append(["Effective sample size", f"{result['effectiveSampleSize']:,.0f}"])
    listing = _listing(f"Policy {result['policy']}", ["Figure", "Value"], rows, numeric=(1,))
    return Summary(headline, [listing], list(result["warnings"]), doubtful=not result["reliable"])


_KINDS: dict[str, Callable[[Result], Summary]] = {
    "import": _import,
    "assign": _assign,
    "respond": _respond,
    "evaluate": _evaluate,
    "export": lambda result: Summary(f"Exported {result['what']} of {result['model']}."),
}


def summarise(kind: str, result: Result) -> Summary:
    summary = _KINDS[kind](result)
    summary.notes += result.get("notes", [])
    summary.columns = ", ".join(
        f"{role} from {quoted(name)}" for role, name in result.get("columns", {}).items()
    )
    skipped = [[str(row["row"]), row["reason"], row["text"]] for row in result.get("skipped", [])]
    summary.listings.append(
        _listing("Skipped rows", ["Row", "Why", "Text"], skipped, result.get("skippedCount", 0))
    )
    summary.listings = [listing for listing in summary.listings if listing.rows]
    return summary
