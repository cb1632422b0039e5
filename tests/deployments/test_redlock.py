import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from redlatch import LockError, LockUnavailable, testing
from tests.deployments.contention import contending
from tests.support.proxy import Proxy
from tests.support.waiting import until


@pytest.fixture
def three():
    with testing.redlock(nodes=3) as group:
        yield group


@pytest.fixture
def five():
    with testing.redlock(nodes=5) as group:
        yield group


@pytest.fixture
def proxied():
    """Gives a new proxy for each of a group's nodes."""
    with ExitStack() as stack:
        yield lambda group: [stack.enter_context(Proxy(node)) for node in group.servers]


def urls(proxies):
    return [proxy.url for proxy in proxies]


def holds(node, name="a"):
    with node.redis() as client:
        return client.exists(f"lock:{name}")


def test_a_list_may_mix_urls_and_clients(face, three):
    last = three.servers[2]
    face.assert_hands_over([*three.target[:2], face.redis.Redis(host=last.host, port=last.port)])


@pytest.mark.parametrize("when", ["before first use", "in use"])
@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_one_bad_node_does_not_slow_the_others(face, three, fault, when):
    lock = face.connect(three.target).lock("a")
    if when == "in use":
        face.do(face.do(lock.acquire).release)
    getattr(three.servers[0], fault)()
    durations = []
    for _ in range(10):
        started = time.monotonic()
        face.do(face.do(lock.acquire, blocking=False).release)
        durations.append(time.monotonic() - started)
    # A call that waited for the silent node would take 2.5 s.
    assert max(durations) < 2
    face.assert_hands_over(three.target)


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_two_bad_nodes_of_three_are_an_outage_that_names_them_and_leaves_nothing(three, connect, fault):
    lock = connect(three.target, ttl=4).lock("a", ttl=600)
    lock.acquire().release()
    for node in three.servers[:2]:
        getattr(node, fault)()
    with pytest.raises(LockUnavailable, match="no majority") as caught:
        lock.acquire(blocking=False)
    assert [node.address in str(caught.value) for node in three.servers] == [True, True, False]
    for node in three.servers:
        node.thaw()
    until(lambda: not any(holds(node) for node in three.primaries()))


def test_an_outage_names_the_busy_nodes_too(three, connect, proxied):
    connect(three.target).lock("a").acquire()
    until(lambda: all(holds(node) for node in three.servers))
    proxies = proxied(three)
    locks = connect(urls(proxies), ttl=4)
    locks.lock("b").acquire().release()
    for proxy in proxies[:2]:
        proxy.blackhole()
    with pytest.raises(LockUnavailable, match=rf"Busy: \S+:{proxies[2].port}\. Down: .*{proxies[0].port}"):
        locks.lock("a").acquire(blocking=False)


def test_a_release_reaches_a_node_that_answered_too_late(three, connect, proxied):
    proxies = proxied(three)
    lock = connect(urls(proxies), ttl=600).lock("a")
    with lock:
        until(lambda: all(holds(node) for node in three.servers))
    until(lambda: not holds(three.servers[0]))
    proxies[0].delay(0.3)
    with lock:
        until(lambda: holds(three.servers[0]))
    until(lambda: not any(holds(node) for node in three.servers))


def test_the_time_to_reach_a_majority_counts_against_the_lease(three, connect, proxied):
    proxies = proxied(three)
    lock = connect(urls(proxies), ttl=30).lock("a")
    lock.acquire().release()
    for proxy in proxies[:2]:
        proxy.delay(0.25)
    assert lock.acquire().remaining <= 30 * 0.99 - 0.5


def test_a_server_listed_twice_is_refused_at_once(three, connect):
    with pytest.raises(ValueError, match="listed twice"):
        connect([*three.target[:2], three.target[0].removesuffix("0") + "1"])


def test_a_server_under_two_addresses_is_refused(face, three):
    with Proxy(three.servers[0]) as alias:
        three.servers[1].freeze()
        locks = face.connect([*three.target[:2], alias.url])
        with pytest.raises(ValueError, match="the same server"):
            face.do(locks.lock("a").acquire)
        assert not holds(three.servers[0])


def test_a_second_address_that_first_answers_after_a_restart_gets_no_vote(three, connect):
    first, second, _ = three.servers
    with Proxy(first) as alias:
        alias.refuse()
        lock = connect([first.url, second.url, alias.url], ttl=2).lock("a")
        lock.acquire().release()
        first.restart()
        lock.acquire().release()
        alias.heal()
        second.kill()
        for _ in range(3):
            with pytest.raises((ValueError, LockUnavailable)):
                lock.acquire(timeout=0.5)


def test_tokens_rise_whichever_majority_answers(three, connect, proxied):
    proxies, tokens = proxied(three), []
    for url in three.target:
        # Each node's counter starts from its clock, so now they are far apart.
        connect(url).lock("a").acquire().release()
    for absent in itertools.islice(itertools.cycle(proxies), 7):
        absent.refuse()
        with connect(urls(proxies)) as locks:
            for _ in range(3):
                with locks.lock("a") as lease:
                    tokens.append(lease.token)
        absent.heal()
    assert tokens == sorted(set(tokens))


def test_a_rolling_restart_is_no_outage_for_a_client_that_was_idle(three, connect):
    lock = connect(three.target).lock("a")
    for node in three.servers:
        node.kill()
        lock.acquire(blocking=False).release()
        node.start()
        # A node that was down is left alone for a quarter of a second.
        time.sleep(0.5)


def test_a_lease_taken_with_a_node_down_outlives_a_rolling_restart(three, connect):
    for url in three.target:
        connect(url).lock("a").acquire().release()
    three.servers[0].kill()
    lease = connect(three.target, grace=2).lock("a").acquire()
    for node, following in itertools.pairwise(three.servers):
        node.start()
        until(lambda node=node: holds(node))
        following.kill()
        lease.extend(30)
    lease.release()


def test_a_split_vote_resolves(three, connect, proxied):
    views = [proxied(three) for _ in range(3)]
    locks = [connect(urls(view), ttl=600).lock("a", wait=20) for view in views]
    for lock in locks:
        with lock:
            until(lambda: all(holds(node) for node in three.servers))
    until(lambda: not any(holds(node) for node in three.servers))
    # Each client is nearest to a different node.
    for near, view in enumerate(views):
        for proxy in view[:near] + view[near + 1 :]:
            proxy.delay(0.05)
    with contending(locks) as tally:
        tally.await_turns(2)


def test_simultaneous_tries_have_one_winner(five, connect):
    clients = [connect(five.target) for _ in range(5)]
    start = threading.Barrier(len(clients))

    def race(locks, name):
        start.wait(30)
        return locks.lock(name).acquire(blocking=False)

    with ThreadPoolExecutor(len(clients)) as pool:
        for number in range(40):
            assert sum(map(bool, pool.map(race, clients, itertools.repeat(f"race {number}")))) == 1


@pytest.mark.parametrize("down", [0, 2])
def test_nobody_starves(five, connect, down):
    for node in five.servers[:down]:
        node.kill()
    # With this ttl a waiter that missed its push would sleep for minutes.
    with contending([connect(five.target, ttl=600).lock("a", wait=30) for _ in range(6)]) as tally:
        tally.await_turns(20)


def test_what_a_majority_cannot_keep_is_refused_with_the_reason(three, connect):
    locks = connect(three.target)
    with pytest.raises(LockError, match="semaphore's limit"):
        locks.semaphore("a", 2).acquire()
    with pytest.raises(LockError, match="countdown"):
        locks.countdown("a", 2).count_down()
    with locks.lock("a") as lease, pytest.raises(LockError, match="one server"):
        lease.execute(("SET", "k", "v"))
