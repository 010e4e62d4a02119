"""Posts an alert to a webhook, in the format of the chat service that the address belongs to.

Names that users chose are escaped for each service, so that they cannot mention anyone or become markup.
"""

import html
import logging
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 5
_DISCORD_LIMIT = 2000
_MARKDOWN = re.compile(r"[\\`*_~\[\]<>#|&]")

Json = dict[str, Any]


def post(url: str, alert: Json) -> bool:
    """Returns False if the alert should be sent again. The address is a secret, and is never logged."""
    sender = ThreadPoolExecutor(1)  # for an overall timeout: urllib3's starts afresh at each read
    try:
        status = sender.submit(_send, url, body(url, alert)).result(TIMEOUT_SECONDS)
    except (urllib3.exceptions.HTTPError, TimeoutError) as error:
        logger.warning("The alert webhook could not be reached (%s).", type(error).__name__)
        return False
    finally:
        sender.shutdown(wait=False)
    if status >= 300:
        logger.warning("The alert webhook answered %s.", status)
    return status < 500 and status not in (408, 429)


def _send(url: str, message: Json) -> int:
    address = urllib3.util.parse_url(url)
    with _connections(address) as pool:
        response = pool.request(
            "POST",
            address._replace(auth=None).url,
            json=message,
            headers=urllib3.make_headers(basic_auth=_credentials(address)),
            timeout=TIMEOUT_SECONDS,
            retries=False,
            redirect=False,
            preload_content=False,
        )
        response.close()
    return response.status


def _connections(address: urllib3.util.Url) -> urllib3.PoolManager:
    """A connection pool that honours HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY."""
    proxies = getproxies()
    named = proxies.get(str(address.scheme)) or proxies.get("all")
    if not named or proxy_bypass(str(address.netloc)):
        return urllib3.PoolManager()
    proxy = urllib3.util.parse_url(named if "://" in named else f"http://{named}")
    headers = urllib3.make_headers(proxy_basic_auth=_credentials(proxy))
    return urllib3.ProxyManager(proxy._replace(auth=None).url, proxy_headers=headers)


def _credentials(address: urllib3.util.Url) -> str | None:
    if not address.auth:
        return None
    user, _, password = address.auth.partition(":")
    return unquote(f"{user}:{password}", "latin-1")  # urllib3 encodes it back into the same bytes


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
    own = next((write(text, alert["url"]) for pattern, write in _SERVICES if re.search(pattern, path)), {})
    return {**alert, **_slack(text, alert["url"]), **own}


def _slack(text: str, link: str | None) -> Json:
    # Slack reads <!channel> and <address|label> even with its other markup turned off.
    return {"text": _lines(html.escape(_without_mentions(text), quote=False), link), "mrkdwn": False}


def _mattermost(text: str, link: str | None) -> Json:
    # Mattermost always reads Markdown, and rewrites Slack's <…> forms before it looks at backslashes.
    return {"text": _lines(_without_markdown(_without_mentions(text)).replace("\\<", "&lt;"), link)}


def _discord(text: str, link: str | None) -> Json:
    room = _DISCORD_LIMIT - len(f"\n{link or ''}")
    return {"content": _lines(_without_markdown(text)[:room], link), "allowed_mentions": {"parse": []}}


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
