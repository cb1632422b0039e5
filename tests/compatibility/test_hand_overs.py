"""What one version leaves in Redis, the other honours."""

import pytest

from tests.compatibility.fleet import PATIENCE
from tests.compatibility.worker import PERMITS
from tests.support.waiting import until

pytestmark = [pytest.mark.extended, pytest.mark.parametrize("order", [("old", "new"), ("new", "old")], ids="-".join)]

WHOLE = {"semaphore": {"permits": PERMITS}}
CONFLICTS = [
    ("lock", "lock"),
    ("rlock", "multi"),
    ("multi", "rlock"),
    ("read", "write"),
    ("write", "read"),
    ("semaphore", "semaphore"),
]


def named(order, what):
    # In one Cluster slot, so that there is one grace period to wait out.
    return f"{{hand-over}}:{order[0]}:{what}"


def test_what_is_left_is_honoured(fleet, order):
    giver, doomed, taker = fleet.start(order[0], order[0], order[1])
    for worker in (giver, taker):
        worker.acquire(named(order, "open"), keep=False)

    for held, asked in CONFLICTS:
        name = named(order, held)
        token = giver.acquire(name, held, **WHOLE.get(held, {}))["token"]
        assert taker.status(name)["tokens"] == [token]
        assert taker.acquire(name, asked, wait=0) is None
        assert giver.release(name)["unbroken"]
        assert taker.acquire(name, asked, wait=0, keep=False)["token"] > token
    for kind in ("read", "semaphore"):
        name = named(order, f"shared {kind}")
        tokens = [worker.acquire(name, kind, wait=0)["token"] for worker in (giver, taker)]
        assert giver.status(name)["tokens"] == taker.status(name)["tokens"] == tokens
        assert doomed.acquire(name, "semaphore" if kind == "semaphore" else "write", wait=0) is None
        assert giver.release(name)["unbroken"] and taker.release(name)["unbroken"]

    forced, gate, result = named(order, "forced"), named(order, "countdown"), named(order, "once")
    assert taker.force_release(forced, giver.acquire(forced)["token"])
    assert not giver.release(forced)["unbroken"]
    assert [worker.countdown(gate, 3, "count_down") for worker in (giver, taker, giver)] == [2, 1, 0]
    assert giver.countdown(f"{gate}:unfinished", 2, "count_down") == 1
    assert giver.once(result, {"rate": 1}) == {"rate": 1}

    lasts = 1.5
    left = {
        named(order, "fixed"): giver.acquire(named(order, "fixed"), renew=False, ttl=lasts),
        named(order, "min_hold"): giver.acquire(named(order, "min_hold"), min_hold=lasts, keep=False),
        named(order, "dead"): doomed.acquire(named(order, "dead"), ttl=lasts),
    }
    giver.exit()
    doomed.kill()
    for name, waiting in {name: taker.begin("acquire", name, keep=False) for name in left}.items():
        grant = waiting.result(PATIENCE)
        assert grant["got"] > left[name]["asked"] + lasts * 0.98, name
        assert grant["token"] > left[name]["token"], name
    assert taker.countdown(gate, 3, "wait", 0)
    assert taker.countdown(f"{gate}:unfinished", 2, "remaining") == 1
    assert taker.once(result, "computed again") == {"rate": 1}


@pytest.mark.parametrize("faces", [("blocking", "asyncio"), ("asyncio", "blocking")], ids="-".join)
def test_a_release_wakes_the_other_versions_waiter(fleet, order, faces):
    # With no grace, heartbeats are a third of the ttl apart. So only a push can end these waits in time.
    holder, waiter = fleet.start(*order, faces=faces, grace=0)
    for held, asked in CONFLICTS:
        name = named(order, f"wake {held}")
        token = holder.acquire(name, held, ttl=3600, **WHOLE.get(held, {}))["token"]
        waiting = waiter.begin("acquire", name, asked, ttl=3600, keep=False)
        until(lambda name=name: holder.status(name)["waiters"])
        assert holder.release(name)["unbroken"]
        assert waiting.result(10)["token"] > token
