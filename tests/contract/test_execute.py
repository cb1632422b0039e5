"""Redis commands that apply only under the lease."""

import pytest
import redis

from redlatch import LockLost, LockNotOwned

from .topologies import ONE_PRIMARY, only

TOPOLOGIES = ONE_PRIMARY
NAME = "stock:{42}"


@pytest.fixture
def key(stage):
    return f"data:{{42}}:{stage.prefix}"


async def test_commands_run_while_the_lease_is_held_and_never_after(stage, locks, kind, key):
    [home] = stage.site.homes(key)
    async with kind(locks, NAME) as lease:
        assert await lease.execute(("INCRBY", key, 5), ["DECR", key], ("GET", key), ("GET", key + "?")) == [
            5,
            4,
            b"4",
            None,
        ]
        assert await lease.execute(("INCR", key)) == [5]
    with pytest.raises(LockNotOwned):
        await lease.execute(("INCR", key))
    assert home.get(key) == b"5"
    await stage.nothing_left()


async def test_redis_refuses_the_write_of_a_holder_that_has_not_heard_of_its_loss(stage, locks, key):
    [home] = stage.site.homes(key)
    lease = await locks.lock(NAME).acquire()
    home.set(stage.prefix + NAME, "theirs")
    with pytest.raises(LockLost):
        await lease.execute(("SET", key, "late"))
    assert not home.exists(key)


async def test_concurrent_batches_each_run_once(stage, locks, key):
    async with locks.lock(NAME) as lease:
        replies = await stage.together(*(lease.execute(("INCR", key)) for _ in range(8)))
    assert sorted(replies) == [[count] for count in range(1, 9)]


async def test_words_stay_data(stage, locks, key):
    words = ["'); redis.call('FLUSHALL') --", "two words\r\n", "żółć", b"\x00\xff", 2**62, 0.1]
    async with locks.lock(NAME) as lease:
        _, stored = await lease.execute(("RPUSH", key, *words), ("LRANGE", key, 0, -1))
    assert stored == [word if isinstance(word, bytes) else str(word).encode() for word in words]


async def test_a_failing_command_is_named_and_stops_the_rest(stage, locks, key):
    async with locks.lock(NAME) as lease:
        with pytest.raises(redis.ResponseError, match=r"command 2 failed.*WRONGTYPE"):
            await lease.execute(("SET", key, 1), ("LPUSH", key, 2), ("SET", key, 3))
        assert await lease.execute(("GET", key)) == [b"1"]


@only("standalone")
async def test_malformed_commands_are_refused_before_any_runs(stage, locks, key):
    async with locks.lock(NAME) as lease:
        with pytest.raises(ValueError, match="at least one command"):
            await lease.execute()
        for command, cause in [("GET key", "tuple or list"), ((), "tuple or list"), (("SET", key, None), "NoneType")]:
            with pytest.raises(TypeError, match=cause):
                await lease.execute(("SET", key, 1), command)
        assert await lease.execute(("EXISTS", key)) == [0]


@only("cluster")
async def test_a_key_in_another_slot_is_refused_before_any_command_runs(stage, locks, key):
    async with locks.lock(NAME) as lease:
        with pytest.raises(ValueError, match="hash tag"):
            await lease.execute(("SET", key, 1), ("SET", "{43}", 1))
        assert await lease.execute(("EXISTS", key)) == [0]
