"""Names in `personalizeBy` that requests almost never send."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any

from models_app.core.inference.findings.base import Finding, History, Repair
from models_app.core.settings import Settings

FEWEST_VISITS = 200
#: A name is missing if at most this share of visits send it. An open finding lasts up to the second share.
_RARE, _STILL_RARE = 0.01, 0.02
_LEAST_LIKENESS = 0.75
_MOST_NAMED = 5


def attribute_missing(history: History) -> Iterator[Finding]:
    """One finding for all such names, the challenger's among them, so that one repair mends them all."""
    sent, learned = history.samples.attributes, history.standing.learned
    if learned is None or sent.visits < FEWEST_VISITS:
        return
    config, is_open = learned.config, ("attribute_missing", None) in history.raised
    most = sent.visits * (_STILL_RARE if is_open else _RARE)
    near: dict[str, str | None] = {}
    for names in (config.personalize_by, config.learned_attributes[len(config.personalize_by) :]):
        unused = [name for name in sent.common if name not in names]
        near |= {name: nearest(name, unused) for name in names if sent.counts[name] <= most}
    if not near:
        return
    sentences = [
        f"The attribute {name} came with {sent.counts[name] or 'none'} of the latest {sent.visits:,} visits"
        + (f", but {other} is being sent." if other else ".")
        for name, other in list(near.items())[:_MOST_NAMED]
    ]
    if len(near) > _MOST_NAMED:
        sentences.append(f"{len(near)} names are missing in all.")
    can_rename, it = any(near.values()), "it" if len(near) == 1 else "them"
    yield Finding(
        "attribute_missing",
        "warning",
        "An attribute is almost never sent",
        f"{' '.join(sentences)} So the model cannot choose by {it}. Send {it} with each score, or "
        + ("correct personalizeBy." if can_rename else f"take {it} out of personalizeBy."),
        repair=Repair(
            "config",
            "Use what is sent" if can_rename else f"Stop personalising by {it}",
            _mended(config, near),
        ),
        settings={key: config.as_json()[key] for key in ("personalizeBy", "control")},
    )


def nearest(name: str, candidates: Iterable[str]) -> str | None:
    """The candidate that was probably meant: in another case or style, with a typo, or at another depth.

    >>> sent = ["device_type", "country", "user.plan", "user.age"]
    >>> [nearest(name, sent) for name in ("DeviceType", "contry", "plan", "geo.country", "user.name")]
    ['device_type', 'country', 'user.plan', 'country', None]
    """

    def likeness(other: str) -> tuple[float, float]:
        whole, last = _likeness(name, other), _likeness(name.split(".")[-1], other.split(".")[-1])
        return 1 if whole == 1 else last, whole  # two paths into one object are alike only by their ends

    best = max(candidates, key=likeness, default=None)
    return best if best is not None and likeness(best)[0] >= _LEAST_LIKENESS else None


def _likeness(one: str, other: str) -> float:
    one, other = (re.sub(r"[\s._-]", "", each.casefold()) for each in (one, other))
    return SequenceMatcher(None, one, other).ratio()


def _mended(config: Settings, near: Mapping[str, str | None]) -> dict[str, Any]:
    """The settings that change when each missing name gives way to its near one, or goes."""

    def mend(names: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(filter(None, (near.get(name, name) for name in names))))

    values: dict[str, Any] = {}
    if near.keys() & config.personalize_by:
        values["personalizeBy"] = mend(config.personalize_by)
    if config.control and near.keys() & (policy := config.control.get("policy", {})).get("personalizeBy", ()):
        values["control"] = {
            **config.control,
            "policy": policy | {"personalizeBy": mend(policy["personalizeBy"])},
        }
    return values
