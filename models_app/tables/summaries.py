"""A result in words and small tables, the same in a terminal and on a page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from models_app.tables.cells import quoted

FileResult = dict[str, Any]
_SHOWN = 50


@dataclass
class Listing:
    """Keeps the first rows, and counts the others in `more`. `total` is needed if some were not given."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    total: int = 0
    numeric: Sequence[int] = ()

    def __post_init__(self) -> None:
        self.more = (self.total or len(self.rows)) - len(self.rows[:_SHOWN])
        self.rows = self.rows[:_SHOWN]


@dataclass
class Summary:
    headline: str
    listings: list[Listing] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    columns: str = ""
    doubtful: bool = False


def _number(value: float) -> str:
    return f"{value:,.0f}" if value == int(value) else f"{value:,.2f}"


def _import(result: FileResult) -> Summary:
    arms, model = result["arms"], result["model"]
    pulls = sum(arm["pulls"] for arm in arms.values())
    held = f"{pulls:,} pulls of {len(arms):,} offer{'s' * (len(arms) != 1)}"
    same = f"{model} already holds this file"
    done, planned = {
        "created": (f"Created {model} with {held}.", f"This will create {model} with {held}."),
        "added": (f"Added {held} to {model}.", f"This will add {held} to {model}."),
        "replaced": (
            f"The opening balance of {model} is now {held}.",
            f"This will make the opening balance {held}.",
        ),
        "unchanged": (f"{same}, so nothing changed.", f"{same}."),
    }[result["status"]]
    if result["snapshotId"] and result["status"] != "created":
        done += f" To undo it, restore snapshot {result['snapshotId']}."
    rows = [
        [offer, f"{n:,}", _number(reward), f"{reward / n:.4f}" if n else "–"]
        for offer, arm in arms.items()
        for n, reward in [(arm["pulls"], arm["totalReward"])]
    ]
    listing = Listing("In the file", ["Offer", "Pulls", "Reward", "Mean"], rows, numeric=(1, 2, 3))
    return Summary(planned if result["dryRun"] else done, [listing])


def _assign(result: FileResult) -> Summary:
    size = result["rows"]
    planned, done = f"This will assign {size:,} rows, in about these shares.", f"Assigned {size:,} rows."
    headline = planned if result["dryRun"] else done
    rows = [[offer, f"{count:,}", f"{count / size:.1%}"] for offer, count in result["offers"].items()]
    return Summary(headline, [Listing("Offers", ["Offer", "Rows", "Share"], rows, numeric=(1, 2))])


def _respond(result: FileResult) -> Summary:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in result["ignoredBecause"].items())
    meanings = {
        "recorded": "new, and learned from",
        "duplicate": "reported before, so not counted again",
        "ignored": f"stored, but not learned from: {reasons}" if reasons else "stored, but not learned from",
        "unmatched": "no such decision",
        "rejected": "not usable",
    }
    counts = [[status.capitalize(), f"{result[status]:,}", meaning] for status, meaning in meanings.items()]
    problems = [[str(problem["row"]), problem["id"], problem["message"]] for problem in result["problems"]]
    listings = [
        Listing("Receipts", ["Status", "Rows", "Meaning"], counts, numeric=(1,)),
        Listing("Rows not used", ["Row", "Id", "Why"], problems, result["unmatched"] + result["rejected"]),
    ]
    verb = "This will record" if result["dryRun"] else "Recorded"
    return Summary(f"{verb} {result['recorded']:,} of {result['rows']:,} rows.", listings)


def _evaluate(result: FileResult) -> Summary:
    rows = [["Decisions", f"{result['rows']:,}"], ["Observed mean reward", f"{result['observed']:.6f}"]]
    headline = "This estimate cannot be trusted."
    if result["snips"] is not None:
        interval = "{:.6f} to {:.6f}".format(*result["interval"])
        rows += [[name.upper(), f"{result[name]:.6f}"] for name in ("ips", "snips")]
        rows.append(["95% interval", interval])
    if result["reliable"]:
        headline = f"{result['policy']} would have earned about {result['snips']:.4g} a decision."
    rows.append(["Effective sample size", f"{result['effectiveSampleSize']:,.0f}"])
    listing = Listing(f"Policy {result['policy']}", ["Figure", "Value"], rows, numeric=(1,))
    return Summary(headline, [listing], list(result["warnings"]), doubtful=not result["reliable"])


_KINDS: dict[str, Callable[[FileResult], Summary]] = {
    "import": _import,
    "assign": _assign,
    "respond": _respond,
    "evaluate": _evaluate,
    "export": lambda result: Summary(f"Exported {result['what']} of {result['model']}."),
}


def summarise(kind: str, result: FileResult) -> Summary:
    summary = _KINDS[kind](result)
    summary.notes += result.get("notes", [])
    columns = result.get("columns", {})
    summary.columns = ", ".join(f"{role} from {quoted(name)}" for role, name in columns.items())
    rows = [[str(row["row"]), row["reason"], row["text"]] for row in result.get("skipped", [])]
    skipped = Listing("Skipped rows", ["Row", "Why", "Text"], rows, result.get("skippedCount", 0))
    summary.listings = [listing for listing in (*summary.listings, skipped) if listing.rows]
    return summary
