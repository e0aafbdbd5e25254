"""How long a client waits before it asks again."""

import time
from email.utils import formatdate

import httpx
import pytest

from liveforest.clients.exchange import Request, exchange
from liveforest.errors import Busy, Unavailable


def pause_after(status, retry_after):
    steps = exchange("here", Request("GET", "/", {}), repeatable=True, retries=1)
    next(steps)
    return steps.send(httpx.Response(status, headers={"Retry-After": retry_after}, json={"detail": "later"}))


@pytest.mark.parametrize(("status", "by_default"), [(429, 1), (503, 0.25)])
def test_it_waits_as_long_as_it_is_told(status, by_default, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1000)
    told = ["12", formatdate(1030, usegmt=True), formatdate(900, usegmt=True), "0", "soon", ""]
    assert [pause_after(status, each) for each in told] == [12, 30, *[by_default] * 4]


@pytest.mark.parametrize(("status", "error"), [(429, Busy), (503, Unavailable)])
def test_it_gives_up_at_once_if_that_is_beyond_its_patience(status, error):
    with pytest.raises(error, match="later"):
        pause_after(status, "3600")
