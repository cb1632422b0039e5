"""The examples that need no framework."""

import asyncio
import runpy
import sqlite3
from contextlib import ExitStack, closing

import pytest

import redlatch
from tests.integrations.processes import EXAMPLES, finished, python


@pytest.fixture
def load(server, monkeypatch):
    monkeypatch.setenv("REDLATCH_URL", server.url)
    monkeypatch.setenv("REDLATCH_GRACE", "0")
    return lambda name: runpy.run_path(str(EXAMPLES / name))


@pytest.mark.parametrize(
    ("script", "expected"),
    [("orders.py", "30 buyers, 10 in stock, 10 sold"), ("red_packet.py", "8 users share 10000 cents")],
)
def test_as_a_script(server, script, expected):
    with python(server, EXAMPLES / script) as process:
        assert finished(process).startswith(expected)


def test_the_job_runs_on_one_host(server):
    def run(hosts):
        with ExitStack() as stack:
            started = [stack.enter_context(python(server, EXAMPLES / "single_host_job.py")) for _ in range(hosts)]
            return sorted(finished(host).split()[0] for host in started)

    assert run(hosts=2) == ["report", "skipped:"]
    assert run(hosts=1) == ["skipped:"]


def test_a_buyer_who_outlives_the_lease_cannot_oversell(load, locks):
    orders = load("orders.py")

    def overtaken(buyer):
        locks.force_release("product:1")
        assert orders["place_order"](db, 1, "second")
        return True

    with orders["locks"], closing(sqlite3.connect(":memory:")) as db:
        db.executescript(orders["SCHEMA"] + "INSERT INTO products (id, stock) VALUES (1, 1);")
        with pytest.raises(redlatch.LockLost):
            orders["place_order"](db, 1, "stalled", approve=overtaken)
        assert db.execute("SELECT buyer FROM orders").fetchall() == [("second",)]


@pytest.mark.parametrize(("cents", "shares"), [(1, 1), (7, 7), (8, 7), (13, 7), (100_000, 25)])
def test_a_red_packets_shares_add_up_and_each_user_gets_one(load, cents, shares):
    example = load("red_packet.py")

    async def main():
        async with example["locks"]:
            packet = await example["send"](cents, shares)
            return await asyncio.gather(*(example["grab"](packet, tap // 2) for tap in range(60)))

    taps = asyncio.run(main())
    assert taps[::2] == taps[1::2]
    won = [share for share in taps[::2] if share is not None]
    assert (len(won), sum(won)) == (shares, cents)
    assert min(won) >= 1
