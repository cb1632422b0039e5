"""Old and new processes under one name, as during a rolling deploy."""

import pytest

from tests.interop.workers import running

TURNS = 40


@pytest.mark.parametrize(
    ("old", "new", "prefix", "interop"),
    [
        ("set-nx-px", "redlatch", "lock:", ""),
        ("setnx-watch", "redlatch", "lock:", ""),
        ("redis-py", "drop-in", "", ""),
        ("django-redis", "redlatch", ":1:", ""),
        ("python-redis-lock", "redlatch", "lock:", "python-redis-lock"),
    ],
)
def test_no_increment_is_lost(server, monkeypatch, old, new, prefix, interop):
    monkeypatch.setenv("REDLATCH_GRACE", "0")
    raw = server.redis()
    raw.set("counter", 0)
    with running([old, old, new, new], server.url, prefix, interop, TURNS):
        pass
    assert int(raw.get("counter")) == 4 * TURNS
    assert "errorstat_WRONGTYPE" not in raw.info("errorstats")
