"""The rules of accounting and of who may get what, written a second time with nothing from the product.

It keeps no running totals: it remembers what happened, and recounts from that. Time is in whole ticks.

Silence counts by the clock alone: a decision is a pull once its wait is over, with or without a worker.
"""

from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

WAIT, STICKY, ATTRIBUTION, RETENTION = 1.5, 2.5, 3.5, 4.5
POSITIVE, NEGATIVE = {"click", "convert"}, {"dismiss", "unsubscribe"}
OUTCOME_REWARDS = {"like": 0.5}
METRICS = {
    "cost": {"kind": "measure"},
    "Quality": {"kind": "measure", "among": ["click", "convert"]},
    "cart": {"kind": "rate"},
    "revenue": {"kind": "amount", "outcomes": ["convert", "like", "refund"]},
    "returns": {"kind": "rate", "outcomes": ["refund"], "among": ["convert", "like"]},
}
#: Those that a history may add on its way.
LATER_METRICS = {
    "lost": {"kind": "rate", "outcomes": ["dismiss", "unsubscribe"]},
    "basket": {"kind": "amount", "outcomes": ["cart", "convert"], "among": ["cart", "click"]},
    "speed": {"kind": "measure"},
}


class Refused(Exception):
    """The HTTP status with which an outcome must be refused."""


@dataclass(eq=False)
class Decision:
    id: str | None
    offer: str
    customer: str | None
    at: int
    status: str  # its model's, when it was made
    opened_by: str | None = None
    waiting_since: int | None = None
    slots: list | None = None  # of its list, from the top
    resets: set = field(default_factory=set)
    impressed: bool = False
    erased: bool = False
    answered: bool = False  # even by a list that has been undone
    pruned: bool = False
    turn: int = 0  # its number among all that has happened
    retractions: set = field(default_factory=set)
    received: list = field(default_factory=list)
    heeded: list = field(default_factory=list)

    @property
    def measures(self):
        return {name: value for outcome in self.received for name, value in outcome["measures"].items()}

    def metric(self, name, rule):
        """Its number for a metric, or None if that leaves it out."""
        timely = [outcome for outcome in self.received if not outcome["untimely"]]
        if "among" in rule and not any(outcome["outcome"] in rule["among"] for outcome in timely):
            return None
        if rule["kind"] == "measure":
            return next((o["measures"][name.lower()] for o in timely if name.lower() in o["measures"]), None)
        own = [outcome for outcome in timely if outcome["outcome"] in rule.get("outcomes", [name])]
        if rule["kind"] == "rate":
            return int(bool(own))
        return sum(o.get("conversionValue", 0) * (-1 if o["outcome"] == "refund" else 1) for o in own)

    @property
    def was_seen(self):
        """Whether an outcome shows it. Measures alone do not, since a server sends them."""
        timely = [outcome for outcome in self.received if not outcome["untimely"]]
        only_measures = timely and not any(each["outcome"] or "reward" in each for each in timely)
        return self.impressed or bool(self.received and not only_measures)

    @property
    def excuses(self):
        reasons = {
            "reset": self.resets,
            "paused": self.status == "paused",
            "finished": self.status == "finished",
            "retracted": self.retractions,
            "not_presented": any(outcome["outcome"] == "not_presented" for outcome in self.heeded),
        }
        return {reason for reason, applies in reasons.items() if applies}


class Limit(NamedTuple):
    of: str
    max: float
    ticks: float | None = None
    per_customer: bool = False

    @property
    def counted(self):
        return self.of, self.ticks, self.per_customer


@dataclass(eq=False)
class Use:
    """A view, or else a stored outcome."""

    decision: Decision
    customer: str | None
    at: int
    outcome: dict | None = None
    is_repeat: bool = False

    def amount(self, of):
        """An outcome uses stock and money whether or not it teaches anything."""
        if self.outcome is None:
            return int(of == "views")
        if of in METRICS:
            alone = Decision(None, "", None, self.at, "active", received=[self.outcome | {"untimely": False}])
            return alone.metric(of, METRICS[of]) or 0
        return int(self.outcome["outcome"] == of)


class Restrictions:
    """Limits and audiences. Resets, retractions, pruning and the model's status have no say here."""

    def __init__(self, offers):
        self.own, self.shared = {offer: [] for offer in offers}, []
        self.audiences = {offer: {} for offer in offers}
        self.uses = []
        self.heard = {}  # by offer and what is counted: the uses that a limit knows of

    def of(self, offer):
        return self.own[offer] + self.shared

    def set(self, offer, limits):
        """For an offer, or with None for each. Only a new `max` keeps a count."""
        if offer:
            self.own[offer] = limits
        else:
            self.shared = limits
        wanted = {(offer, limit.counted) for offer in self.own for limit in self.of(offer)}
        self.heard = {key: self.heard[key] if key in self.heard else self._stored(key[0]) for key in wanted}

    def _stored(self, offer):
        """What a new limit starts from. The ledger has no sticky repeats, and nothing that is pruned."""
        return [
            Use(use.decision, use.decision.customer, use.at, use.outcome)
            for use in self.uses
            if use.decision.offer == offer and not (use.is_repeat or use.decision.pruned)
        ]

    def add(self, use):
        self.uses.append(use)
        for (offer, _), heard in self.heard.items():
            if offer == use.decision.offer:
                heard.append(use)

    def take_back(self, outcome):
        for uses in (self.uses, *self.heard.values()):
            uses[:] = [use for use in uses if use.outcome is not outcome]

    def forget(self, customer):
        for use in (use for heard in self.heard.values() for use in heard if use.customer == customer):
            use.customer = None

    def used(self, offer, limit, customer, now):
        return sum(
            use.amount(limit.of)
            for use in self.heard[offer, limit.counted]
            if limit.ticks is None or now - use.at < limit.ticks
            if not limit.per_customer or (customer is not None and use.customer == customer)
        )

    def reasons(self, offer, customer, attributes, now):
        """Every reason for which this visitor may not get the offer."""
        reasons = {
            "capped" if limit.per_customer else "exhausted"
            for limit in self.of(offer)
            if self.used(offer, limit, customer, now) >= limit.max
        }
        for name, wanted in self.audiences[offer].items():
            value = attributes.get(name)
            if isinstance(wanted, list):
                matches = value in wanted
            else:
                matches = value is not None and wanted.get("min", value) <= value <= wanted.get("max", value)
            reasons |= set() if matches else {"audience"}
        return reasons


class Reference:
    def __init__(self, offers, *, continuous, require_impression, waits, sticky):
        self.continuous, self.require_impression = continuous, require_impression
        self.waits, self.sticky = waits, sticky
        self.offers, self.repairs = offers, {}
        self.now, self.status = 0, "active"
        self.decisions, self.keys = [], {}
        self.dates = {}  # the tick of each timestamp
        self.outcomes = []  # those that are stored, each with its turn, tick, decision and body
        self.turns, self.reset_turns, self.last_pruned_turn = count(1), {}, 0
        self.metrics = dict(METRICS)
        self.pruned_before = {}  # by a later metric, the decisions that were gone when it came
        self.restrictions = Restrictions(offers)

    def barred(self, customer, attributes):
        """The offers that this visitor may not get, each with its reasons."""
        found = {
            each: self.restrictions.reasons(each, customer, attributes, self.now) for each in self.offers
        }
        return {offer: reasons for offer, reasons in found.items() if reasons}

    def servable(self, visitors, attributes):
        """How many of these could be served in turn, each with their one offer."""
        restrictions, served = self.restrictions, 0
        before = restrictions.uses[:], {key: heard[:] for key, heard in restrictions.heard.items()}
        for customer, offer in visitors:
            if offer in self.barred(customer, attributes):
                break
            self.view(Decision(None, offer, customer, self.now, self.status))
            served += 1
        restrictions.uses, restrictions.heard = before
        return served

    def view(self, decision, is_repeat=False):
        self.restrictions.add(Use(decision, decision.customer, self.now, is_repeat=is_repeat))

    def erase(self, customer):
        self.restrictions.forget(customer)
        for decision in self.decisions:
            if decision.customer == customer:
                decision.customer, decision.erased = None, True

    def is_untouched(self, decision):
        """Whether it is stored, has no outcome, and waits as today's settings would have it wait."""
        waits = self.waits and not self.require_impression
        return not (decision.pruned or decision.received) and waits == (decision.waiting_since is not None)

    def take_back(self, decision):
        """Undoes the list that brought an untouched decision its one outcome."""
        (outcome,) = decision.received
        decision.received, decision.heeded = [], []
        self.outcomes = [each for each in self.outcomes if each[3] is not outcome]
        self.restrictions.take_back(outcome)

    def add_metric(self, name):
        if name not in self.metrics:
            self.metrics[name] = LATER_METRICS[name]
            self.pruned_before[name] = {decision for decision in self.decisions if decision.pruned}

    def metric_names(self):
        """Those that health must list: the declared ones, and each that an outcome that counts has given."""
        names = set(self.metrics)
        for decision in (each for each in self.decisions if not each.excuses):
            for outcome in (each for each in decision.received if each["outcome"] and not each["untimely"]):
                names |= {outcome["outcome"], outcome["outcome"] + "_value" * ("conversionValue" in outcome)}
        return names

    def metric(self, name):
        """Each offer's decisions and mean. A name that was not declared is an outcome's rate or amount."""
        outcome = name.removesuffix("_value")
        rule = self.metrics.get(
            name, {"kind": "rate" if outcome == name else "amount", "outcomes": [outcome]}
        )
        values = {offer: [] for offer in self.offers}
        for decision in self.decisions:
            is_seen = rule["kind"] == "measure" or not self.require_impression or decision.was_seen
            is_in = is_seen and not decision.excuses and decision not in self.pruned_before.get(name, ())
            if is_in and (value := decision.metric(name, rule)) is not None:
                values[decision.offer].append(value)
        return {offer: (len(own), sum(own) / len(own) if own else None) for offer, own in values.items()}

    def restored_counts(self):
        """What a restore of a snapshot that is taken now gives: a decision that is waiting is a miss."""
        counts = self.counts()
        for decision in self.decisions:
            if decision.waiting_since is not None and not (decision.excuses or self.is_pull(decision)):
                pulls, reward = counts[decision.offer]
                counts[decision.offer] = (pulls + 1, reward)
        return counts

    def counts(self):
        counts = dict.fromkeys(self.offers, (0, 0))
        for is_import, opening in self.repairs.values():
            for offer, (pulls, reward) in opening.items():
                had = counts[offer] if is_import else (0, 0)
                counts[offer] = (had[0] + pulls, had[1] + reward)
        for decision in self.decisions:
            if self.is_pull(decision):
                pulls, reward = counts[decision.offer]
                counts[decision.offer] = (pulls + 1, reward + self.reward(decision))
        return counts

    def is_pull(self, decision):
        decisive = {*POSITIVE, *NEGATIVE, *OUTCOME_REWARDS}
        heeded = [each for each in decision.heeded if self.continuous or each["outcome"] != "refund"]
        answered = any(outcome["outcome"] in decisive or "reward" in outcome for outcome in heeded)
        # A wait ends early once there is an amount to count, or when the decision is pruned.
        waited = decision.waiting_since is not None and (
            self.now - decision.waiting_since > WAIT or self.reward(decision) != 0 or decision.pruned
        )
        return (answered or waited) and not decision.excuses

    def reward(self, decision):
        values = [
            self._value(outcome) for outcome in decision.heeded if outcome["outcome"] != "not_presented"
        ]
        return sum(values) if self.continuous else max(values, default=0)

    def _value(self, outcome):
        name = outcome["outcome"]
        if not self.continuous:
            return (
                0 if name == "refund" else outcome.get("reward", OUTCOME_REWARDS.get(name, name in POSITIVE))
            )
        if name in ("cart", "unsubscribe"):
            return outcome.get("reward", 0)
        value = outcome.get("reward", outcome.get("conversionValue", OUTCOME_REWARDS.get(name, 0)))
        return outcome.get("takes", -value) if name == "refund" else value

    def _sales(self, decision):
        """Its timely sales and what they earned, in all and less refunds. Then the late ones left."""
        sales = [
            (outcome["conversionValue"], self._value(outcome), outcome["untimely"])
            for outcome in decision.received
            if outcome["outcome"] != "refund" and "conversionValue" in outcome
            if self._value(outcome)
            or (outcome["outcome"] in ("convert", "like", "cart", None) and "reward" in outcome)
        ]
        paid = paid_left = sum(value for value, _, is_late in sales if not is_late)
        earned = earned_left = sum(worth for _, worth, is_late in sales if not is_late)
        late = sum(value for value, _, is_late in sales if is_late)
        for refund in (each for each in decision.received if each["outcome"] == "refund"):
            value, worth = refund.get("conversionValue", 0), self._value(refund)
            if refund["untimely"]:
                continue
            if not worth and any(is_late for *_, is_late in sales):
                late -= value
            else:
                paid_left, earned_left = paid_left - value, earned_left + worth
        return paid, earned, paid_left, earned_left, max(late, 0)

    def _taken_back(self, decision, amount):
        paid, earned, paid_left, earned_left, late = self._sales(decision)
        if late and (paid_left <= 0 or paid_left < amount <= late or amount == late):
            return 0
        if not paid:
            return amount
        amount = min(amount, paid_left) if late else amount
        paid, earned = (paid_left, earned_left) if paid_left > 0 else (paid, earned)
        most = max(amount, abs(earned))
        return max(min(amount * earned / paid, most), -most)

    def _purchases(self, decision):
        """On a binary model: how sure its surest purchases are, from 0, and their conversionValues."""
        had = [outcome for outcome in decision.received if not outcome["early"]]
        own = [outcome for outcome in had if outcome["outcome"] in ("like", "cart", None)]
        kinds = [
            [outcome for outcome in had if outcome["outcome"] == "convert"],
            [outcome for outcome in own if self._value(outcome)],
            [outcome for outcome in own if outcome["outcome"]],
            [{}] * (self.reward(decision) > 0),
        ]
        return next(
            ((n, [o.get("conversionValue") for o in kind]) for n, kind in enumerate(kinds) if kind), None
        )

    def _refunded_purchase(self, body):
        theirs = list(filter(self._fitting(body), reversed(self.decisions)))
        choices, amount = [], body.get("conversionValue")
        for decision in (each for each in theirs if not each.pruned and self._purchases(each)):
            doubt, paid = self._purchases(decision)
            back = [
                o.get("conversionValue")
                for o in decision.received
                if o["outcome"] == "refund" and not o["early"]
            ]
            fits = (
                len(paid) > len(back) if None in (amount, *paid, *back) else sum(paid) - sum(back) >= amount
            )
            choices.append((doubt, not fits, len(choices), decision))
        if choices:
            doubt, is_used_up, _, decision = min(choices)
            if not ((doubt > 1 or is_used_up) and any(each.pruned for each in theirs)):
                return decision
        raise Refused(404)

    def _refunded(self, body):
        if not self.continuous:
            return self._refunded_purchase(body)
        fits = self._fitting(body)
        theirs = [(d, *self._sales(d)) for d in reversed(self.decisions) if fits(d) and not d.pruned]
        reward = body.get("reward") or body.get("conversionValue")
        sold = [(d, left + late) for d, _, _, left, _, late in theirs if left > 0 or late]
        rewarded = [d for d, paid, *_, late in theirs if not (paid or late) and self.reward(d) > 0]
        if "conversionValue" in body:
            enough = [d for d, left in sold if left >= body["conversionValue"]]
        else:
            enough = [d for d, _ in sold if self.reward(d) >= reward]
        enough += [d for d in rewarded if self.reward(d) >= reward]
        may_be_pruned = any(d.pruned and fits(d) for d in self.decisions)
        if choices := enough or ([] if may_be_pruned else [d for d, _ in sold]):
            return choices[0]
        raise Refused(404)

    def stuck(self, customer, offer):
        """The decision that a score must repeat, if any."""
        if not self.sticky or self.status != "active" or customer is None:
            return None
        return self._newest(
            lambda d: (
                (d.customer, d.offer, d.opened_by) == (customer, offer, None)
                and not d.slots
                and self.now - d.at < STICKY
                and not d.excuses
            )
        )

    def stuck_list(self, customer, eligible, limit):
        """The slots that a list must repeat, if any."""
        if not self.sticky or self.status != "active" or customer is None:
            return None
        top = self._newest(
            lambda d: (
                d.slots
                and d is d.slots[0]
                and len(d.slots[:limit]) == min(limit, len(eligible))
                and self.now - d.at < STICKY
                and all(s.customer == customer and s.offer in eligible for s in d.slots[:limit])
                and not any(s.excuses for s in d.slots[:limit])
            )
        )
        return top and top.slots[:limit]

    def decide_list(self, ids, offers, customer):
        slots = [self.decide(id_, offer, customer) for id_, offer in zip(ids, offers, strict=True)]
        for slot in slots:
            slot.slots = slots
        return slots

    def decide(self, id_, offer, customer, opened_by=None):
        decision = Decision(id_, offer, customer, self.now, self.status, opened_by, turn=next(self.turns))
        if self.waits and not self.require_impression and opened_by is None:
            decision.waiting_since = self.now
        self.decisions.append(decision)
        if opened_by is None:
            self.view(decision)
        return decision

    def prune(self):
        """A pruned decision counts as it did, and nothing but a reset or its undo changes that."""
        gone = [outcome for outcome in self.outcomes if self.now - outcome[1] > RETENTION]
        self.outcomes = self.outcomes[len(gone) :]
        for turn, _, _, _ in gone:
            self.last_pruned_turn = max(self.last_pruned_turn, turn)
        for decision in self.decisions:
            if self.now - decision.at > RETENTION:
                decision.pruned = True
                self.last_pruned_turn = max(self.last_pruned_turn, decision.turn)
        for key, (decision, body) in list(self.keys.items()):
            if decision.pruned and "recommendationId" in body:  # its key is free again, for another decision
                del self.keys[key]

    def is_for_a_pruned_decision(self, body, named):
        if named:
            return named.pruned
        decision, _ = self.keys.get(body["idempotencyKey"]) or (self._newest(self._fitting(body)), None)
        return decision is not None and decision.pruned

    def is_too_old_to_undo(self, id_):
        return self.reset_turns.get(id_, self.last_pruned_turn) < self.last_pruned_turn

    def count_silence(self, waits):
        """Turns it on or off. A wait that has started goes on."""
        if waits and not self.waits:
            for decision in self.decisions:
                could = decision.impressed or not (self.require_impression or decision.opened_by)
                if could and decision.waiting_since is None and not decision.pruned:
                    decision.waiting_since = decision.at
        self.waits = waits

    def reset(self, id_, opening):
        self.repairs[id_] = (False, opening)
        self.reset_turns[id_] = next(self.turns)
        for decision in self.decisions:
            if decision.offer in opening:
                decision.resets.add(id_)

    def add_opening(self, id_, opening):
        self.repairs[id_] = (True, opening)

    def is_latest_of_its_arms(self, id_):
        later = list(self.repairs.values())[list(self.repairs).index(id_) + 1 :]
        return not any(opening.keys() & self.repairs[id_][1].keys() for _, opening in later)

    def undo(self, id_):
        """As if it had never happened."""
        del self.repairs[id_]
        for decision in self.decisions:
            decision.resets.discard(id_)

    def happened(self, body):
        return min(self.dates.get(body.get("timestamp"), self.now), self.now)

    def respond(self, body, decision=None):
        """The decision, the receipt's status, its acceptable reasons and its matchedBy."""
        sent = {name.lower(): value for name, value in body.get("measures", {}).items()}
        if not sent.keys() <= {name.lower() for name in self.metrics}:
            raise Refused(400)
        body, matched_by = {"outcome": None} | body, "recommendation" if decision else "customer"
        if repeated := self._repeats(body, decision):  # only its measures can be new
            decision, body = repeated, {"outcome": None, "timestamp": body.get("timestamp")}
        if body["outcome"] == "refund" and self._lacks_an_amount(body):
            raise Refused(400)
        decision, matched_by = (decision, matched_by) if decision else self._match(body)
        if any(decision.measures.get(name, value) != value for name, value in sent.items()):
            raise Refused(409)
        body["measures"] = {name: value for name, value in sent.items() if name not in decision.measures}
        if not (body["outcome"] or "reward" in body or body["measures"]):
            return decision, "duplicate", None, None
        reasons = self._receive(body, decision)
        return decision, "ignored" if reasons else "recorded", reasons or {None}, matched_by

    def _lacks_an_amount(self, refund):
        return self._value(refund) >= 0 if self.continuous else refund.get("conversionValue") == 0

    def _receive(self, body, decision):
        """Stores an outcome, and gives the reasons for which it is ignored."""
        name = body["outcome"]
        reasons = decision.excuses
        if self.happened(body) - decision.at > ATTRIBUTION and name != "refund":
            reasons.add("late")
        if self.happened(body) < decision.at and decision.opened_by is None:
            reasons.add("early")
        elif name == "impression":
            decision.impressed = True
        body = body | {"untimely": bool(reasons & {"early", "late"}), "early": "early" in reasons}
        if name == "refund" and self.continuous and "reward" not in body:
            body["takes"] = -self._taken_back(decision, body["conversionValue"])
        if reasons <= {"retracted", "reset"}:
            decision.heeded.append(body)
            if name == "impression" and self.waits and decision.waiting_since is None:
                decision.waiting_since = self.now
        decision.answered = True
        decision.received.append(body)
        self.restrictions.add(Use(decision, decision.customer, self.now, body))
        self.outcomes.append((next(self.turns), self.now, decision, body))
        if "idempotencyKey" in body:
            self.keys[body["idempotencyKey"]] = (decision, body)
        return reasons

    def _repeats(self, body, named):
        if "idempotencyKey" not in body:
            told = [o for o in named.received if o["outcome"] or "reward" in o]  # more than measures
            is_alone = not (body["outcome"] or "reward" in body)
            decision, earlier = named, [o for o in told if o["outcome"] == body["outcome"] and not is_alone]
        else:
            decision, *earlier = self.keys.get(body["idempotencyKey"], [None])
        if not earlier:
            return None
        if named:
            same_decision = named is decision
        else:
            same_decision = body.get("offerId", decision.offer) == decision.offer
            same_decision &= decision.customer in (None, body["customerId"])
        content = ("outcome", "reward", "conversionValue")
        if same_decision and any(all(o.get(name) == body.get(name) for name in content) for o in earlier):
            return decision
        raise Refused(409)

    def _fitting(self, body):
        name, customer, offer = body.get("outcome"), body["customerId"], body.get("offerId")
        return lambda d: (
            d.customer == customer
            and offer in (None, d.offer)
            and (d.opened_by in (None, "impression") or name == "refund")
            and not (name == "impression" and d.impressed)
        )

    def _match(self, body):
        name, customer, offer = body["outcome"], body["customerId"], body.get("offerId")
        if name == "refund":
            return self._refunded(body), "customer"
        fits = self._fitting(body)
        if theirs := self._newest(fits):
            top = theirs.slots[0] if theirs.slots else theirs
            return top if fits(top) else theirs, "customer"
        if offer is None:
            raise Refused(404)
        if anonymous := self._newest(
            lambda d: (
                (d.offer, d.customer, d.answered, d.erased) == (offer, None, False, False)
                and self.now - d.at < ATTRIBUTION
            )
        ):
            anonymous.customer = customer
            return anonymous, "anonymous"
        return self.decide(None, offer, customer, opened_by=name or "no name"), "new"

    def _newest(self, fits):
        return next(filter(fits, reversed(self.decisions)), None)
