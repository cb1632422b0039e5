"""A call whose reply is lost is sent again. Others may act in between, and its answer must still be the first one."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.proxy import Proxy
from tests.support.waiting import until


@pytest.fixture
def proxy(server):
    with Proxy(server) as started:
        yield started


@pytest.mark.parametrize("by_token", [False, True])
@pytest.mark.parametrize(("interop", "step"), [(None, b"find"), (None, b"remove"), ("redisson", None)])
def test_a_forced_release_evicts_only_the_holder_that_it_found(server, proxy, connect, interop, step, by_token):
    admin, locks, others = (connect(url, interop=interop) for url in (proxy.url, server.url, server.url))
    locks.lock("warm").acquire()
    assert admin.force_release("warm")
    lease = locks.lock("job").acquire()
    with ThreadPoolExecutor(1) as pool:
        successor = pool.submit(others.lock("job").acquire, timeout=20)
        until(lambda: server.redis().pubsub_channels() and (interop or locks.status("job").waiters))
        proxy.delay(0.1)
        proxy.drop_next_reply(step or lease.id.encode())
        assert admin.force_release("job", token=lease.token if by_token else None)
        assert [holder.token for holder in locks.status("job").holders] == [successor.result().token]


def test_only_one_count_is_the_last(server, proxy, connect):
    first, second = (connect(url).countdown("gate", 3) for url in (proxy.url, server.url))
    first.count_down()
    with ThreadPoolExecutor(1) as pool:
        proxy.delay(0.2)
        proxy.drop_next_reply(b"count")
        resent = pool.submit(first.count_down)
        until(lambda: second.remaining() == 1)
        assert (second.count_down(), resent.result()) == (0, 1)


@pytest.mark.parametrize("jobs", [2, 20_000])
def test_execute_gives_its_first_results_and_leaves_none_behind(server, proxy, connect, jobs):
    admin, queue = server.redis(), [b"job %d" % number for number in range(jobs)]
    admin.rpush("jobs", *queue)
    lease = connect(proxy.url).lock("a").acquire()
    lease.execute(("PING",))
    proxy.drop_next_reply(b"LRANGE")
    assert lease.execute(("LRANGE", "jobs", 0, -1), ("DEL", "jobs")) == [queue, 1]
    until(lambda: not admin.keys("*results*"))
    # Every waiter's heartbeat reads the holder's record.
    assert max(map(len, admin.hvals("lock:~redlatch:0:state"))) < 2000
