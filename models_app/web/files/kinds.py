"""What a page can do with an uploaded file."""

from typing import NamedTuple


class Kind(NamedTuple):
    name: str
    ability: str
    title: str
    purpose: str = ""
    expects: str = ""
    confirm: str = ""


_UPLOADS = (
    Kind(
        "import",
        "edit",
        "Import history or offers",
        "Start a model from results that you already have, or add offers with their features.",
        "A table of totals (offer, impressions, clicks), a row per impression (offer, click), a table of "
        "offers with their features (offer, topic, format), or a model's JSON. An import can be undone.",
        "Import",
    ),
    Kind(
        "assign",
        "edit",
        "Assign a list",
        "Upload customers, and download the offer to send to each.",
        "A table with a column of customer ids or email addresses. It comes back with offerId and "
        "recommendationId added. The same file gets the same answers, unless you name a new wave. "
        "If offers have audiences, it needs a column for each attribute that they name.",
        "Assign",
    ),
    Kind(
        "respond",
        "edit",
        "Report outcomes",
        "Upload your mail tool's list of who clicked or bought.",
        "A table with a column of recommendation ids, or of the customer ids that were assigned. Rows "
        "that you have reported before are not counted again.",
        "Report outcomes",
    ),
    Kind(
        "evaluate",
        "read",
        "Evaluate a policy",
        "Estimate what an even split, or one offer, would have earned.",
        "Choose a model to use its ledger, or upload another system's log with a row per decision: "
        "offer, propensity and reward.",
        "Evaluate",
    ),
)
KINDS = {kind.name: kind for kind in _UPLOADS}
#: Every kind of file job: the uploads, and two that need no file.
RUNS = KINDS | {
    "export": Kind("export", "read", "Export"),
    "undo": Kind("undo", "edit", "Undo an outcome list"),
}
