from types import SimpleNamespace

import pytest

from models_app.api import pacing
from models_app.serving import group_commit
from tests.support import on_a_loop


@pytest.mark.parametrize(
    ("batch", "page_takes", "pause", "waits"),
    [(16, 0.04, 0, 0.2), (16, 0.04, 3, 0), (16, 30, 0, 1), (2, 0.04, 0, 0)],
    ids=["under load", "after a pause", "after a long download", "in light traffic"],
)
def test_a_page_waits_only_if_it_follows_another_under_load(monkeypatch, batch, page_takes, pause, waits):
    now, slept = [100.0], []

    async def sleep(seconds):
        slept.append(seconds)

    for module in (pacing, group_commit):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(pacing, "asyncio", SimpleNamespace(sleep=sleep))
    callers = group_commit.ActiveCallers()
    pacer = pacing.PagePacer(callers)

    async def two_pages():
        for _ in range(2):
            async with pacer.paced():
                now[0] += page_takes
                callers.leave(calls=batch, items=batch)
            now[0] += pause

    on_a_loop(two_pages())
    assert slept == pytest.approx([0, waits])
