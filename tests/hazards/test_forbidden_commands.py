"""Hosted servers and ACL users lack commands, channels and keys."""

import asyncio

import pytest

from redlatch import LockUnavailable
from tests.hazards.steps import LONG, TTL, join_queue, soon


@pytest.fixture
def user(server, admin):
    def url(*rules):
        admin.execute_command("ACL", "SETUSER", "app", "reset", "on", ">secret", "resetchannels", *rules)
        return f"redis://app:secret@{server.address}/0"

    return url


async def use_every_part(locks):
    lease = await locks.lock("job", ttl=TTL).acquire()
    waiter = await join_queue(locks, locks.lock("job", ttl=LONG))
    await asyncio.sleep(1.2 * TTL)
    assert [status.name for status in await locks.statuses()] == ["job"]
    await lease.release()
    successor = await soon(waiter)
    assert successor.token > lease.token
    assert await locks.force_release("job")
    for lock in (locks.rwlock("a").read, locks.semaphore("b", 2), locks.multi(["c", "d"])):
        async with lock as lease:
            assert lease.valid
    assert await locks.statuses() == []


async def test_the_defaults_need_no_wait_config_keys_client_or_psubscribe(client, user, admin):
    url = user("~*", "&*", "+@all", "-wait", "-config", "-keys", "-client", "-psubscribe")
    await use_every_part(client(url, grace=1))
    # redis-py introduces itself with CLIENT, and carries on when it may not.
    assert [entry["object"] for entry in admin.acl_log() if not entry["object"].startswith("client")] == []


@pytest.mark.parametrize(("info", "grace"), [((), 1), (("+info",), 1)], ids=["no INFO", "+info"])
async def test_a_user_limited_to_the_prefix_without_channels_works_by_polling(client, user, info, grace):
    await use_every_part(client(user("~lock:*", "+@all", "-@dangerous", *info), grace=grace))


@pytest.mark.parametrize(
    ("rules", "missing"),
    [
        ("~other:* +@all", r"(?i)key"),
        ("~lock:* +@all -@scripting", r"(?i)evalsha"),
    ],
    ids=["keys", "scripts"],
)
async def test_a_user_who_lacks_something_is_told_what_before_anything_is_held(client, user, rival, rules, missing):
    with pytest.raises(LockUnavailable, match=missing) as refusal:
        await soon(client(user(*rules.split()), grace=1).lock("job").acquire())
    assert "secret" not in str(refusal.value)
    assert await rival.statuses() == []


async def test_a_releaser_without_channels_still_lets_a_listening_waiter_in(client, user, open_on, server):
    lease = await client(user("~lock:*", "+@all")).lock("job").acquire()
    listening = open_on("asyncio", server.url, ttl=3 * TTL)
    waiter = await join_queue(listening, listening.lock("job"))
    await asyncio.sleep(0.2)
    await lease.release()
    assert await soon(waiter)
