"""Classifies column headings by their words.

A column is read unasked only if every word of its heading is known, as in "Unique link clicks". A word that
these lists lack costs the user a question, so they need not be complete.
"""

import re
import unicodedata
from functools import lru_cache

from babel.numbers import is_currency

AMOUNT, CLICK, OPEN, CONVERT, PULLS = "amount", "click", "open", "convert", "pulls"
ANY_EVENT = "event"
UNSUBSCRIBE, COMPLAINT = OPT_OUTS = "unsubscribe", "complaint"


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The first match wins: "Purchase value" is an amount, and "Clicks on sent mail" are clicks.
_TOPICS = {
    AMOUNT: _set("revenue value amount sales price umsatz betrag montant ingresos importe"),
    CLICK: _set("click clicks clicked clickers klick klicks geklickt clic clics cliques"),
    OPEN: _set("open opens opened openers öffnungen geöffnet ouvertures aperturas"),
    CONVERT: _set(
        "conversion conversions conv convert converted purchase purchases purchased bought order orders "
        "ordered transaction transactions"
    ),
    "signup": _set("signup signups leads installs"),
    "accept": _set("accept accepted success successes"),
    PULLS: _set(
        "impressions impr imps sends sent delivered deliveries recipients views visitors sessions users "
        "empfänger destinataires destinatarios"
    ),
    UNSUBSCRIBE: _set("unsubscribe unsubscribes unsubscribed unsub unsubs abgemeldet abmeldungen désabonné"),
    COMPLAINT: _set("complaint complaints complained spam spamreport"),
}
#: Further words that a clear heading of a topic may have.
_BESIDE = {
    AMOUNT: _TOPICS[CONVERT],
    UNSUBSCRIBE: _set("from list marketing"),
    COMPLAINT: _set("marked as report reports reported abuse"),
}
SUCCESSES = frozenset(_TOPICS.keys() - {AMOUNT, PULLS, *OPT_OUTS})
_HARMLESS = _set(
    "total grand sum all unique number num count of is has a the link links email emails website "
    "successful successfully placed gross net in"
)
_RATES = _set("rate ratio percent pct per por par avg average mean ctr cvr cpc cpm cpa roas taux tasa taxa")
_COSTS = _set("cost costs spend spent budget share")
_TIME = _set("at on date time timestamp datetime day datum zeit fecha")
_OF_AN_EVENT = _set("event activity occurred first last utc gmt local")
#: Words that warn that a success should not count, even if every row has them.
_WARNINGS = _set(
    "bot bots robot machine automated proxy scanner prefetch fraud fraudulent invalid suspicious test "
    "refund refunds refunded cancelled canceled cancellation void voided returned returns chargeback "
    "reversed failed declined rejected unpaid pending abandoned lost storniert erstattet annulé annulée "
    "remboursé remboursée cancelado reembolsado anulado incomplete awaiting"
)
_PAID = _set("paid complete completed succeeded successful processing shipped delivered captured settled")
_ASIDES = _set(
    "fulfillment fulfilment fulfilled source medium channel device platform placement network location "
    "employee tags terms risk"
)
_LOSSES = _set("bounce bounces bounced") | _TOPICS[UNSUBSCRIBE] | _TOPICS[COMPLAINT]
#: Words that describe a customer, and say nothing of what they did.
_TRAITS = _set(
    "name firstname lastname surname gender sex age birthday phone mobile tel address street city region "
    "country zip postal company language vip returning subscribed newsletter marketing consent vorname "
    "nachname telefon prénom nom nombre apellido province postcode"
)
_OF_A_TRAIT = _set("is customer contact first last middle full number code accepts email")
#: Words for the details of an order or a report, which neither count successes nor take one back.
_DETAILS = _set(
    "tax taxes taxable vat duties discount coupon shipping billing subtotal fee fees lineitem item product "
    "sku quantity qty vendor method note notes reach frequency waiting score rating"
)
_KEYS = _set("id sku slug uuid guid ean gtin isbn asin artikelnummer")
_ITEMS = _set("article product item post story artikel produkt produit artículo producto")
_SIZES = _set("length word words characters duration minutes pages price size weight width height rating")


def plain_name(heading: str) -> str:
    """A heading without case, spaces or punctuation, so that "Impr." and "IMPR " compare equal."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", heading).casefold().replace("%", "percent"))


@lru_cache(maxsize=4096)
def words(text: str) -> frozenset[str]:
    """The lower-case words of a heading such as "uniqueClicks" or "Revenue (EUR)", less currency codes."""
    text = unicodedata.normalize("NFKC", text[:200]).replace("%", " percent ").replace("/", " per ")
    text = re.sub(r"(?i)\bopt(?:ed)?[ _-]?outs?(?![a-z])", " unsubscribed ", text)
    found = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text))
    return frozenset(word.casefold() for word in found if not (len(word) == 3 and is_currency(word)))


def topic(heading: str) -> str | None:
    """The key of `_TOPICS` that a heading is about. None for a rate or a cost, which cannot be summed."""
    said = words(heading)
    if said & (_RATES | _COSTS):
        return None
    if "total" in said and said <= {"total", "grand", "order"}:
        return AMOUNT
    return next((name for name, known in _TOPICS.items() if said & known), None)


def is_rate(heading: str) -> bool:
    return bool(words(heading) & _RATES)


def outcome_topic(heading: str) -> str | None:
    """Like `topic`, but an amount counts as a conversion."""
    about = topic(heading)
    return CONVERT if about == AMOUNT else about


def measure(heading: str) -> str | None:
    """The heading's topic, but only if all its words are known and it names a count or an amount."""
    about = topic(heading)
    if about is None:
        return None
    said = words(re.sub(r"(?i)^no\.? of ", "", heading))
    known = _TOPICS[about] | _HARMLESS | _BESIDE.get(about, frozenset())
    is_of_one_item = "price" in said and "total" not in said
    return about if said <= known and not is_id(heading) and not is_of_one_item else None


def time_of(heading: str) -> str | None:
    """The heading's topic, but only if it clearly names that event's time, as "First clicked at" does."""
    heading = re.sub(r"\(.*\)", "", heading).replace("/", " ")  # as in "Click date/time (PST)"
    about, said = topic(heading), words(heading)
    if about is None:
        return ANY_EVENT if said & (_TIME - {"day", "at", "on"}) and said <= _TIME | _OF_AN_EVENT else None
    return about if said & _TIME and said <= _TOPICS[about] | _TIME | _OF_AN_EVENT | _HARMLESS else None


def is_id(heading: str) -> bool:
    said = words(heading)
    return "id" in said or ("order" in said and bool(said & {"number", "num", "no", "nr"}))


def is_key(heading: str) -> bool:
    """Whether a heading names an id of any kind, such as a product's SKU or an article's slug."""
    return is_id(heading) or bool(words(heading) & _KEYS)


def is_item(heading: str) -> bool:
    """Whether a heading clearly names the things of a catalogue, as "Article" and "Product ID" do."""
    said = words(heading)
    return bool(said & (_ITEMS | _KEYS)) and said <= _ITEMS | _KEYS | _set("code number no nr url")


def is_size(heading: str) -> bool:
    """Whether a heading names a number that says what a thing is like, and not how it did."""
    return bool(words(heading) & _SIZES)


def is_dated(heading: str) -> bool:
    return bool(words(heading) & _set("date datum fecha published created updated modified expires"))


def is_shown(heading: str) -> bool:
    """Whether a heading names what a label or a payload would hold."""
    return is_content(heading) or bool(words(heading) & _set("title label url link href thumbnail"))


def is_label(heading: str) -> bool:
    """Whether a heading suggests numbers that are labels, such as ids or dates, rather than counts."""
    return bool(words(heading) & (_TIME | {"id", "year", "month", "week", "hour", "position", "rank"}))


def is_period(heading: str) -> bool:
    return bool(words(heading)) and words(heading) <= _set("date datum fecha day week month quarter year")


def is_outcome(heading: str) -> bool:
    """Whether a heading clearly names something that followed the offer, or its time: "Opened at"."""
    about = measure(heading) or time_of(heading)
    return about in SUCCESSES or about == AMOUNT or is_loss(heading)


def is_content(heading: str) -> bool:
    """Whether a heading names a part of what was shown, as "Headline 2" does."""
    return bool(words(heading) & _set("headline description subject preheader creative image caption"))


def warns(text: str) -> bool:
    return bool(words(text) & _WARNINGS)


def is_loss(text: str) -> bool:
    """Whether a heading or a cell mentions a bounce, an unsubscribe or a spam complaint."""
    return bool(words(text) & _LOSSES)


def is_detail(heading: str) -> bool:
    """Whether a column only describes the customer or the order, and so cannot change a count."""
    said = words(heading)
    if warns(heading) or is_status(heading) or topic(" ".join(said - {"order"})) in SUCCESSES:
        return False
    return bool(said & (_DETAILS | _COSTS)) or (bool(said & _TRAITS) and said <= _TRAITS | _OF_A_TRAIT)


def is_aside(heading: str) -> bool:
    """Whether a column divides orders or totals in a way that has no bearing on which count."""
    return bool(words(heading) & _ASIDES)


def is_paid(state: str) -> bool:
    """Only if every word says so, as those of "partially paid" do not."""
    return bool(words(state) & _PAID) and words(state) <= _PAID | {
        "wc",
        "order",
        "payment",
        "fully",
        "in",
        "full",
    }


def is_currency_column(heading: str) -> bool:
    return plain_name(heading) in ("currency", "currencycode", "währung", "devise", "moneda", "valuta")


def is_status(heading: str) -> bool:
    name = plain_name(heading)
    return name in ("state", "orderstate") or bool(re.search("statu[st]|estado|stato|ステータス", name))
