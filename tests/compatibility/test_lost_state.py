"""Redis loses its state while both versions hold and ask."""

import time

import pytest

from tests.compatibility.fleet import PATIENCE, Refused
from tests.support.waiting import until

pytestmark = pytest.mark.extended

VERSIONS = ("old", "new")
# One Cluster slot, so that whoever asks first notices for all of the names.
TAG = "{lost}"


def node_of_the_names(deployment):
    if len(deployment.servers) == 1:
        return deployment
    with deployment.servers[0].redis() as redis:
        return deployment.owner(redis.execute_command("CLUSTER KEYSLOT", TAG))


def flush(node):
    with node.redis() as redis:
        redis.flushall()


def restart(node):
    node.restart()


def answered(worker):
    try:
        worker.acquire(f"{TAG}:probe", wait=0, keep=False)
    except Refused as error:
        if str(error).startswith("LockUnavailable"):
            return False
        assert str(error).startswith("LockRecovering"), error
    return True


@pytest.mark.parametrize("first", VERSIONS)
@pytest.mark.parametrize("fault", [flush, restart])
def test_one_holder_and_rising_tokens(fleet, fault, first):
    """Holders are frozen, so that they cannot notice. Two then come back in time, and two do not."""
    workers = fleet.start(*VERSIONS * 4, faces=("blocking", "blocking", "asyncio", "asyncio"))
    returning, absent, known, newcomers = (workers[at : at + 2] for at in range(0, 8, 2))
    holders = {f"{TAG}:{fault.__name__}:{first}:{n}": worker for n, worker in enumerate(returning + absent)}
    tokens = {name: holder.acquire(name)["token"] for name, holder in holders.items()}
    assert all(map(answered, known))
    node = node_of_the_names(fleet.deployment)
    for name, holder in holders.items():
        holder.watch(name)
        holder.freeze()

    began = time.monotonic()
    fault(node)
    # After a restart, a client that has never met this Redis is first. After a flush, one that has.
    until(lambda: answered((newcomers if fault is restart else known)[VERSIONS.index(first)]), PATIENCE)
    for holder in returning:
        holder.thaw()
    back_in_time = time.monotonic() - began < fleet.grace / 3
    asks = {name: [rival.begin("acquire", name, keep=False) for rival in known + newcomers] for name in holders}

    grants, ends = {}, {}
    for name, holder in reversed(holders.items()):
        if holder in returning:
            # The absent holders' names have been granted, so the grace period is over.
            ends[name] = holder.release(name)
            assert ends[name]["unbroken"] or not back_in_time
        grants[name] = [ask.result(PATIENCE) for ask in asks[name]]
        if holder in absent:
            holder.thaw()
            ends[name] = holder.release(name)
            assert not ends[name]["unbroken"]
    for name in holders:
        in_order = sorted(grants[name], key=lambda grant: grant["got"])
        assert in_order[0]["got"] > ends[name]["valid_until"], name
        rising = [tokens[name], *(grant["token"] for grant in in_order)]
        assert rising == sorted(set(rising)), name
