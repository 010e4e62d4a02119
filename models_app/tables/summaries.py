"""Turns the result of a file operation into a headline and small tables, for the terminal and the pages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from models_app.core.wording import counted, listed
from models_app.schemas.features import value_text
from models_app.tables.cells import quoted
from models_app.tables.columns import HAS_OFFER
from models_app.tables.features import ROLE

FileResult = dict[str, Any]
_SHOWN = 50


@dataclass
class Listing:
    """A table that shows the first 50 rows, and counts the rest in `more`. Pass `total` if `rows` is cut."""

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
    needs_attention: bool = False


def _number(value: float) -> str:
    return f"{value:,.0f}" if value == int(value) else f"{value:,.2f}"


def _learned(result: FileResult) -> Listing:
    """A table of each offer's counts before and after, with the changed offers first."""
    is_binary = result.get("rewardType") == "binary"

    def cells(counts: dict[str, float]) -> list[str]:
        pulls, reward = counts["pulls"], counts["totalReward"]
        mean = "–" if not pulls else f"{reward / pulls:.2%}" if is_binary else f"{reward / pulls:,.4f}"
        return [_number(pulls), _number(reward), mean]

    arms = sorted(result.get("learned", {}).items(), key=lambda arm: arm[1]["before"] == arm[1]["after"])
    if "features" in result and not any(arm["after"]["pulls"] + arm["before"]["pulls"] for _, arm in arms):
        arms = []  # a table of zeros would only push the features down
    rows = [
        [
            offer,
            *(
                new if old in (new, "–") else f"{old} → {new}"
                for old, new in zip(cells(arm["before"]), cells(arm["after"]), strict=True)
            ),
        ]
        for offer, arm in arms
    ]
    header = ["Offer", "Pulls", *(["Successes", "Rate"] if is_binary else ["Reward", "Mean"])]
    return Listing("The model, before and after", header, rows, numeric=(1, 2, 3))


def _import(result: FileResult) -> Summary:
    arms, model = result["arms"], result["model"]
    pulls = sum(arm["pulls"] for arm in arms.values())
    held = f"{pulls:,} pulls of {counted(len(arms), 'offer')}"
    if not pulls and "features" in result:
        held = counted(len(arms), "offer")
    described = f"{counted(len(arms), 'offer')} in {model}"
    same = f"{model} already holds this file"
    done, planned = {
        "created": (f"Created {model} with {held}.", f"This will create {model} with {held}."),
        "added": (f"Added {held} to {model}.", f"This will add {held} to {model}."),
        "replaced": (
            f"The opening balance of {model} is now {held}.",
            f"This will make the opening balance {held}.",
        ),
        "described": (
            f"Added or updated {described}. No count changed.",
            f"This will add or update {described}. No count changes.",
        ),
        "unchanged": (f"{same}, so nothing changed.", f"{same}."),
    }[result["status"]]
    if result.get("repairId") and result["status"] != "created":
        done += f" It can be undone, as repair {result['repairId']}."
    rows = [
        [offer, f"{n:,}", _number(reward), f"{reward / n:.4f}" if n else "–"]
        for offer, arm in arms.items()
        for n, reward in [(arm["pulls"], arm["totalReward"])]
    ]
    listing = Listing("In the file", ["Offer", "Pulls", "Reward", "Mean"], rows, numeric=(1, 2, 3))
    listings = [listing] if result["status"] not in ("created", "described") and pulls else []
    return Summary(planned if result["dryRun"] else done, [*listings, _features(result.get("features", {}))])


def _features(features: dict[str, dict[str, Any]]) -> Listing:
    names = list(dict.fromkeys(name for each in features.values() for name in each))
    rows = [[offer, *(value_text(each.get(name, "–")) for name in names)] for offer, each in features.items()]
    return Listing("Features, afterwards", ["Offer", *names], rows)


_BARRED = {"audience": "Only where {}", "capped": "Capped: {}", "exhausted": "Used up: {}"}


def _assign(result: FileResult) -> Summary:
    size, without = result["rows"], result.get("withoutOffer", 0)
    some = f"{size - without:,} of {size:,}" if without else f"{size:,}"
    planned, done = f"This will assign {some} rows, in about these shares.", f"Assigned {some} rows."
    if replayed := result.get("replayed"):
        rest = f" The other {size - replayed:,} are new." if replayed < size else " Nothing new is chosen."
        planned = done = f"This is a replay: {replayed:,} rows get the answers that they got before.{rest}"
    headline = planned if result["dryRun"] else done
    if without:
        headline += (
            f" No offer goes to {counted(without, 'row')}. Do not send to rows where {HAS_OFFER} is false: "
            "filter them out before a mail merge."
        )
    rows = [[offer, f"{count:,}", f"{count / size:.1%}"] for offer, count in result["offers"].items()]
    barred = [
        [each["offerId"], _BARRED[each["reason"]].format(each["rule"]), f"{each['customers']:,}"]
        for each in result.get("withoutOfferBecause", ())
    ]
    listings = [
        Listing("Offers", ["Offer", "Rows", "Share"], rows, numeric=(1, 2)),
        Listing("Why customers get no offer", ["Offer", "Barred by", "Customers"], barred, numeric=(2,)),
    ]
    return Summary(headline, listings, needs_attention=bool(replayed or without))


def _respond(result: FileResult) -> Summary:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in result["ignoredBecause"].items())
    meanings = {
        "recorded": "new, and learned from",
        "duplicate": "reported before, so not counted again",
        "ignored": f"not learned from: {reasons}" if reasons else "not learned from",
        "unmatched": "no such decision",
        "rejected": "not usable",
    }
    counts = [[status.capitalize(), f"{result[status]:,}", meaning] for status, meaning in meanings.items()]
    problems = [[str(problem["row"]), problem["id"], problem["message"]] for problem in result["problems"]]
    listings = [
        Listing("Receipts", ["Status", "Rows", "Meaning"], counts, numeric=(1,)),
        Listing("Rows not used", ["Row", "Id", "Why"], problems, result.get("problemCount", 0)),
    ]
    verb = "This will record" if result["dryRun"] else "Recorded"
    headline = f"{verb} {result['recorded']:,} of {result['rows']:,} rows"
    headline += f", as outcome list {result['listId']}." if result.get("listId") else "."
    return Summary(
        headline, listings, needs_attention=result["recorded"] + result["duplicate"] < result["rows"] / 2
    )


def _undo(result: FileResult) -> Summary:
    what = f"{counted(result['removed'], 'outcome')} of list {result['listId']}"
    notes = []
    if kept := result["kept"]:
        notes.append(f"{counted(kept, 'outcome')} will stay, being in another list too.")
    if pruned := result.get("pruned"):
        notes.append(f"{counted(pruned, 'outcome')} will go on counting: retention has pruned them.")
    done = f"Removed {what}. A corrected file now counts."
    return Summary(f"This will remove {what}." if result["dryRun"] else done, notes=notes)


def _evaluate(result: FileResult) -> Summary:
    rows = [["Decisions", f"{result['rows']:,}"], ["Observed mean reward", f"{result['observed']:.6f}"]]
    slot = f" in slot {result['rank']} of the lists" if "rank" in result else ""
    headline = "This estimate cannot be trusted."
    if result["snips"] is not None:
        interval = "{:.6f} to {:.6f}".format(*result["interval"])
        rows += [[name.upper(), f"{result[name]:.6f}"] for name in ("ips", "snips")]
        rows.append(["95% interval", interval])
    if result["reliable"]:
        headline = f"{result['policy']} would have earned about {result['snips']:.4g} a decision{slot}."
    rows.append(["Effective sample size", f"{result['effectiveSampleSize']:,.0f}"])
    listing = Listing(f"Policy {result['policy']}{slot}", ["Figure", "Value"], rows, numeric=(1,))
    return Summary(headline, [listing], list(result["warnings"]), needs_attention=not result["reliable"])


_KINDS: dict[str, Callable[[FileResult], Summary]] = {
    "import": _import,
    "assign": _assign,
    "respond": _respond,
    "undo": _undo,
    "evaluate": _evaluate,
    "export": lambda result: Summary(f"Exported {result['what']} of {result['model']}."),
}


def _reading(result: FileResult) -> str:
    """Which columns were read as what, and how."""
    roles = result.get("columns", {})
    parts = [f"{role} from {quoted(name)}" for role, name in roles.items() if not role.startswith(ROLE)]
    if features := [quoted(name) for role, name in roles.items() if role.startswith(ROLE)]:
        parts.append(f"features from {listed(features)}")
    if result.get("outcome") and "outcome-column" not in result["columns"]:
        parts.append(f"as the outcome {result['outcome']}")
    if result.get("only"):
        parts.append(f"in the rows with {', '.join(map(quoted, result['only']))}")
    if result.get("sheet"):
        parts.append(f"on the sheet {quoted(result['sheet'])}")
    if result.get("encoding"):
        parts.append(f"in the encoding {result['encoding']}")
    return ", ".join(parts)


def summarise(kind: str, result: FileResult) -> Summary:
    summary = _KINDS[kind](result)
    summary.notes += result.get("notes", [])
    summary.columns = _reading(result)
    rows = [[str(row["row"]), row["reason"], row["text"]] for row in result.get("skipped", [])]
    skipped = Listing("Skipped rows", ["Row", "Why", "Text"], rows, result.get("skippedCount", 0))
    listings = (_learned(result), *summary.listings, skipped)
    summary.listings = [listing for listing in listings if listing.rows]
    return summary
