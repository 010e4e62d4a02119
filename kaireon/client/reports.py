"""The client's log."""

import logging
import time

logger = logging.getLogger("kaireon.client")
_QUIET_SECONDS = 10


class Reports:
    """Logs each topic at most once in ten seconds, so that an outage does not write a line for each page."""

    def __init__(self) -> None:
        self._quiet_until: dict[str, float] = {}

    def log(self, level: int, topic: str, message: str, *arguments: object) -> None:
        if (now := time.monotonic()) >= self._quiet_until.get(topic, now):
            self._quiet_until[topic] = now + _QUIET_SECONDS
            logger.log(level, message, *arguments)
