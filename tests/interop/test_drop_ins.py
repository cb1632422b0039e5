"""The same tests on redis-py's locks and on the drop-ins, then the differences that docs/migration.md lists."""

import asyncio
import gc
import inspect
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import fakeredis
import pytest
import redis
import redis.asyncio
from redis.exceptions import LockError, LockNotOwnedError

from redlatch import compat, testing
from tests.support.waiting import async_until, until

CLASSES = {
    "redis-py": redis.lock.Lock,
    "redis-py-async": redis.asyncio.lock.Lock,
    "ours": compat.Lock,
    "ours-async": compat.AsyncLock,
}
only_ours = pytest.mark.parametrize("kit", ["ours", "ours-async"], indirect=True)


class Kit:
    """Drives a blocking or an asyncio lock class from a plain test."""

    def __init__(self, name, server, runner):
        self.lock_class, self.awaits = CLASSES[name], name.endswith("async")
        self.server, self.runner, self.clients = server, runner, []
        self.raw = server.redis()
        self.client = self.new_client()

    def new_client(self, url=None, **options):
        module = redis.asyncio if self.awaits else redis
        self.clients.append(module.Redis.from_url(url or self.server.url, **options))
        return self.clients[-1]

    def lock(self, name="job", client=None, **options):
        return (client or self.client).lock(name, lock_class=self.lock_class, **options)

    def __call__(self, outcome):
        async def finish():
            return await outcome

        return self.runner.run(finish()) if inspect.isawaitable(outcome) else outcome

    def until(self, condition):
        return self(async_until(condition))

    def within(self, lock, body):
        async def run():
            if self.awaits:
                async with lock as entered:
                    return body(entered)
            with lock as entered:
                return body(entered)

        return self(run())


@pytest.fixture(scope="module")
def shared():
    with testing.server() as server:
        yield server


@pytest.fixture(params=CLASSES)
def kit(request, shared, monkeypatch):
    monkeypatch.setenv("REDLATCH_GRACE", "0")
    with asyncio.Runner() as runner:
        kit = Kit(request.param, shared, runner)
        kit.raw.flushall()
        yield kit
        for client in kit.clients:
            kit(client.aclose() if kit.awaits else client.close())


@pytest.mark.parametrize("decode", [False, True])
def test_acquire_and_release(kit, decode):
    client = kit.new_client(decode_responses=decode)
    lock, rival = kit.lock(client=client, timeout=60), kit.lock(client=client)
    assert (kit(lock.locked()), kit(lock.owned()), lock.local.token) == (False, False, None)
    assert kit(lock.acquire()) is True
    assert kit.raw.get("job") == lock.local.token
    assert 50 < kit.raw.ttl("job") <= 60
    assert (kit(lock.owned()), kit(rival.owned()), kit(rival.locked())) == (True, False, True)
    assert kit(rival.acquire(blocking=False)) is False
    assert kit(lock.acquire(blocking=False)) is False
    assert kit(lock.release()) is None
    assert (kit.raw.exists("job"), lock.local.token) == (0, None)
    assert kit(rival.acquire(blocking=False)) is True
    kit(rival.release())


@pytest.mark.parametrize("name", [b"job", b"\xff\x00", memoryview(b"job"), 42, "é {x}", "", "n" * 2000, "~redlatch:x"])
def test_any_name_has_the_same_key(kit, name):
    lock = kit.lock(name, timeout=60)
    assert kit(lock.acquire())
    assert kit.raw.get(name) == lock.local.token
    assert not kit(kit.lock(name).acquire(blocking=False))
    kit(lock.release())
    assert not kit.raw.exists(name)


@pytest.mark.parametrize("name", ["é", "Ã©"])
def test_a_name_follows_the_clients_encoding(kit, name):
    client = kit.new_client(encoding="latin-1")
    assert kit(kit.lock(name, client, timeout=60).acquire())
    assert not kit(client.lock(name).acquire(blocking=False))


def test_waits_end(kit):
    kit.raw.set("job", "rival")
    for options in ({"blocking": False}, {"blocking": 0}, {"blocking_timeout": 0.02}, {"blocking_timeout": -1}):
        assert kit(kit.lock(**options).acquire()) is False
        assert kit(kit.lock().acquire(**options)) is False
    with pytest.raises(LockError, match="Unable to acquire"):
        kit.within(kit.lock(blocking_timeout=0), pytest.fail)
    kit.raw.pexpire("job", 50)
    lock = kit.lock(blocking=False, sleep=0.01, timeout=60)
    assert kit(lock.acquire(blocking=True, blocking_timeout=10)) is True


@pytest.mark.parametrize("timeout", [0.005, 0.5])
def test_a_timeout_ends_the_lock(kit, timeout):
    lock, rival = kit.lock(timeout=timeout), kit.lock(timeout=60, sleep=0.01)
    assert kit(lock.acquire())
    assert kit(rival.acquire(blocking_timeout=10))
    assert not kit(lock.owned())
    for action in (lambda: lock.extend(5), lock.reacquire, lock.release):
        with pytest.raises(LockNotOwnedError):
            kit(action())
    assert kit(rival.owned())


def test_extend_and_reacquire(kit):
    lock = kit.lock(timeout=100)
    kit(lock.acquire())
    for action, seconds in [
        (lambda: lock.extend(50), 150),
        (lambda: lock.extend(50.5), 200.5),
        (lambda: lock.extend(20, replace_ttl=True), 20),
        (lock.reacquire, 100),
    ]:
        assert kit(action()) is True
        assert seconds - 10 < kit.raw.pttl("job") / 1000 <= seconds + 1
    kit(lock.release())


def test_misuse(kit):
    lock = kit.lock()
    for action in (lock.release, lambda: lock.extend(1), lock.reacquire):
        with pytest.raises(LockError) as caught:
            kit(action())
        assert caught.type is LockError
    kit(lock.acquire())
    for action in (lambda: lock.extend(1), lock.reacquire):
        with pytest.raises(LockError, match="no timeout"):
            kit(action())
    kit(lock.release())


def test_a_timeout_of_zero_is_none_that_can_be_extended(kit):
    lock = kit.lock(timeout=0)
    kit(lock.acquire())
    with pytest.raises(LockNotOwnedError):
        kit(lock.extend(1))
    kit(lock.release())


def test_with_releases_and_reports_a_loss(kit):
    lock = kit.lock(timeout=60)
    assert kit.within(lock, lambda entered: entered is lock and kit.raw.exists("job"))
    with pytest.raises(ZeroDivisionError):
        kit.within(lock, lambda _: 1 / 0)
    assert not kit.raw.exists("job")
    with pytest.raises(LockNotOwnedError):
        kit.within(lock, lambda _: kit.raw.set("job", "rival"))
    assert kit.raw.get("job") == b"rival"


def test_raise_on_release_error_is_as_the_installed_redis_py_has_it(kit):
    if "raise_on_release_error" in inspect.signature(redis.lock.Lock).parameters:
        assert kit.within(kit.lock(raise_on_release_error=False), lambda _: kit.raw.delete("job")) == 1
    else:
        with pytest.raises(TypeError):
            kit.lock_class(kit.client, "job", raise_on_release_error=False)


def test_a_chosen_token_is_the_value_and_serves_anywhere(kit):
    assert kit(kit.lock(timeout=60).acquire(token="mine"))
    assert kit.raw.get("job") == b"mine"
    elsewhere = kit.lock(client=kit.new_client(), timeout=60)
    assert not kit(elsewhere.acquire(blocking=False))
    elsewhere.local.token = b"mine"
    assert kit(elsewhere.extend(60))
    assert kit.raw.ttl("job") > 100
    kit(elsewhere.release())
    assert not kit.raw.exists("job")


def test_another_client_releases_by_token(kit):
    lock, elsewhere = kit.lock(timeout=60), kit.lock(client=kit.new_client(), timeout=60)
    kit(lock.acquire())
    with pytest.raises(LockNotOwnedError):
        kit(elsewhere.do_release("wrong"))
    assert kit(lock.owned())
    kit(elsewhere.do_release(lock.local.token.decode()))
    assert kit(elsewhere.acquire(blocking=False))
    with pytest.raises(LockNotOwnedError):
        kit(lock.release())
    assert kit(elsewhere.owned())


@pytest.mark.parametrize("kit", ["redis-py", "ours"], indirect=True)
def test_only_a_shared_token_lets_another_thread_release(kit):
    own, shared = kit.lock("own", timeout=60), kit.lock("shared", timeout=60, thread_local=False)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(own.acquire).result() and pool.submit(shared.acquire).result()
    shared.release()
    with pytest.raises(LockError):
        own.release()
    assert (own.locked(), shared.locked()) == (True, False)


def test_an_outage_is_a_connection_error(kit, server):
    server.kill()
    with pytest.raises(redis.ConnectionError):
        kit(kit.lock(client=kit.new_client(server.url)).acquire(blocking=False))


def test_a_timeout_outlives_the_process(kit):
    module = "redis.asyncio" if kit.awaits else "redis"
    lock = f"{kit.lock_class.__module__}.{kit.lock_class.__name__}({module}.from_url({kit.server.url!r}), 'job', 60)"
    call = "asyncio.run(lock.acquire())" if kit.awaits else "lock.acquire()"
    code = (
        f"import asyncio, {kit.lock_class.__module__}, {module}; lock = {lock}; {call}; print(lock.local.token.hex())"
    )
    token = bytes.fromhex(subprocess.check_output([sys.executable, "-c", code], text=True))
    assert kit.raw.get("job") == token
    kit(kit.lock().do_release(token))
    assert kit(kit.lock(timeout=60).acquire(blocking=False))


@only_ours
def test_there_is_a_fencing_token(kit):
    lock = kit.lock(timeout=60)
    first, second = (kit.within(lock, lambda entered: entered.lease.token) for _ in range(2))
    assert first < second
    assert lock.lease is None
    kit(lock.acquire(token="mine"))
    assert lock.lease is None


@only_ours
def test_no_timeout_is_a_lease(kit):
    assert 0 < kit.within(kit.lock(), lambda _: kit.raw.ttl("job")) <= 30


@only_ours
def test_a_lease_cannot_be_extended_elsewhere(kit):
    lock, elsewhere = kit.lock(timeout=60), kit.lock(timeout=60)
    kit(lock.acquire())
    elsewhere.local.token = lock.local.token
    with pytest.raises(LockError, match="token="):
        kit(elsewhere.extend(60))
    kit(lock.release())


@only_ours
def test_a_grace_period_is_a_connection_error(kit, server, monkeypatch):
    monkeypatch.setenv("REDLATCH_GRACE", "60")
    with pytest.raises(redis.ConnectionError, match="cannot be granted"):
        kit(kit.lock(client=kit.new_client(server.url)).acquire(blocking=False))


@only_ours
def test_an_outage_does_not_fail_finished_work(kit, server):
    assert kit.within(kit.lock(client=kit.new_client(server.url), timeout=5), lambda _: server.kill() or "done")


@pytest.mark.parametrize("kit", ["ours"], indirect=True)
def test_waiters_enter_in_order_without_sleeping(kit, connect):
    holder, order, threads = kit.lock(), [], []
    observer = connect(kit.server.url, prefix="")

    def wait(number):
        with kit.lock(sleep=3600):
            order.append(number)

    with holder:
        for number in range(4):
            threads.append(threading.Thread(target=wait, args=[number], daemon=True))
            threads[-1].start()
            until(lambda: len(observer.status("job").waiters) == len(threads))
    until(lambda: len(order) == 4)
    assert order == [0, 1, 2, 3]


@only_ours
def test_clients_of_one_pool_share_connections_that_go_with_it(kit, server):
    raw, module = server.redis(), redis.asyncio if kit.awaits else redis
    kit.lock()  # redis-py keeps the first client that a lock class sees
    pool = module.ConnectionPool.from_url(server.url)
    before = raw.info()["total_connections_received"]
    for _ in range(10):
        kit.within(kit.lock(client=module.Redis(connection_pool=pool)), id)
    assert raw.info()["total_connections_received"] - before <= 2
    gone = weakref.ref(pool)
    del pool
    gc.collect()
    assert gone() is None
    kit.until(lambda: len(raw.client_list()) == 1)


@only_ours
def test_a_cluster_client_serves(kit):
    with testing.cluster(replicas=0) as cluster:
        client = (redis.asyncio if kit.awaits else redis).RedisCluster.from_url(cluster.url)
        kit.clients.append(client)
        lock = kit.lock(client=client, timeout=60)
        assert kit(lock.acquire()) and kit(lock.owned()) and lock.lease.valid
        kit(lock.release())
        assert not kit(lock.locked())


@only_ours
@pytest.mark.parametrize("token", [None, "mine"])
def test_a_fake_client_is_refused_and_locks_nothing(kit, token):
    fake = (fakeredis.FakeAsyncRedis if kit.awaits else fakeredis.FakeRedis).from_url(kit.server.url)
    with pytest.raises(TypeError, match="memory://"):
        kit(kit.lock(client=fake).acquire(token=token))
    assert kit.raw.keys() == kit(fake.keys()) == []
