"""Words an alert in the format of the chat service that the webhook's address belongs to.

Names that users chose are escaped for each service, so that they cannot mention anyone or become markup.
"""

import html
import re
from typing import Any
from urllib.parse import urlsplit

_DISCORD_LIMIT = 2000
_GOOGLE_CHAT_LIMIT = 4000
_GOOGLE_CHAT = r"/v1/spaces/[\w-]+/messages$"
_MARKDOWN = re.compile(r"[\\`*_~\[\]<>#|&]")

Json = dict[str, Any]


def body(url: str, alert: Json) -> Json:
    """The JSON to post: the alert's fields, a Slack message, and any fields that the URL's service needs."""
    subject = ", ".join(filter(None, [alert["modelKey"] or "Kaireon", alert["offerId"]]))
    heading = f"{subject}: {alert['title']} ({alert['code']})"
    text = f"{subject}: {alert['title']}\n{alert['message']}"
    if alert["event"] == "cleared":
        text = f"Cleared. {heading}"
    elif alert["event"] == "raised":
        text = f"{alert['severity'].capitalize()}. {heading}\n{alert['message']}"
    path = urlsplit(url).path.rstrip("/")
    if re.search(_GOOGLE_CHAT, path):  # it refuses a message with any field that it does not know
        return _google_chat(text, alert["url"])
    own = next((write(text, alert["url"]) for pattern, write in _SERVICES if re.search(pattern, path)), {})
    return {**alert, **_slack(text, alert["url"]), **own}


def _slack(text: str, link: str | None) -> Json:
    # Slack reads <!channel> and <address|label> even with its other markup turned off.
    return {"text": _lines(html.escape(_without_mentions(text), quote=False), link), "mrkdwn": False}


def _mattermost(text: str, link: str | None) -> Json:
    # Mattermost always reads Markdown, and rewrites Slack's <…> forms before it looks at backslashes.
    return {"text": _lines(_without_markdown(_without_mentions(text)).replace("\\<", "&lt;"), link)}


def _discord(text: str, link: str | None) -> Json:
    return {
        "content": _within(_DISCORD_LIMIT, _without_markdown(text), link),
        "allowed_mentions": {"parse": []},
    }


def _google_chat(text: str, link: str | None) -> Json:
    # Google Chat reads <users/all> and <address|label>, and has no escape for them.
    plain = _without_mentions(text).replace("<", "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}")
    return {"text": _within(_GOOGLE_CHAT_LIMIT, plain, link)}


def _teams(text: str, link: str | None) -> Json:
    """Teams workflows accept only Adaptive Cards. A TextRun is plain text, so nothing needs escaping."""
    card = {
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": [
            {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": line}]}
            for line in text.splitlines()
        ],
        "actions": [{"type": "Action.OpenUrl", "title": "Open in Kaireon", "url": link}] if link else [],
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    return {"type": "message", "attachments": [attachment]}


_SERVICES = (
    (r"/hooks/[a-z0-9]{26}$", _mattermost),
    (r"/api(/v\d+)?/webhooks/\d+/[\w-]+$", _discord),
    (r"/workflows/\w+/triggers/manual/paths/invoke$", _teams),
)


def _without_mentions(text: str) -> str:
    """Some services take any @name for a mention, and have no escape. A zero-width space prevents it."""
    return text.replace("@", "@\N{ZERO WIDTH SPACE}")


def _without_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", text)


def _lines(text: str, link: str | None) -> str:
    return f"{text}\n{link}" if link else text


def _within(limit: int, text: str, link: str | None) -> str:
    """The lines, with the text cut so that the link still fits."""
    return _lines(text[: limit - len(_lines("", link))], link)
