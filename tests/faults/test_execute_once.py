"""`execute` never runs its commands twice, even if Redis forgets that it ran them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from redlatch import LockError, LockUnavailable, testing
from tests.support.proxy import Proxy
from tests.support.waiting import until


def test_a_reply_that_is_lost_in_a_failover(server, connect):
    following = "repl-diskless-sync-delay 0", f"replicaof {server.host} {server.port}"
    server.redis().config_set("repl-diskless-sync-delay", 0)
    with testing.server(*following) as replica, Proxy(server) as proxy, ThreadPoolExecutor(1) as pool:
        copy = replica.redis()
        lease = connect(proxy.url, grace=4).lock("a").acquire()
        lease.execute(("SET", "n", 0))
        until(lambda: copy.get("n") == b"0")
        proxy.delay(0.4)
        counting = pool.submit(lease.execute, ("INCR", "n"))
        until(lambda: server.redis().get("n") == b"1")
        proxy.blackhole()
        until(lambda: copy.get("n") == b"1")
        copy.replicaof("NO", "ONE")
        server.kill()
        proxy.point_at(replica)
        proxy.cut()
        proxy.heal()
        assert counting.result() == [1]
        assert copy.get("n") == b"1"


def test_a_reply_that_is_lost_with_the_record_of_it(server, connect):
    with Proxy(server) as proxy:
        lease = connect(proxy.url, grace=2).lock("a").acquire()
        lease.execute(("SET", "n", 0))
        proxy.drop_next_reply(b"INCR")
        with pytest.raises(LockUnavailable, match="may or may not have run"):
            lease.execute(("INCR", "n"), ("HDEL", "lock:~redlatch:0:state", "#era"))
        assert server.redis().get("n") == b"1"


@pytest.mark.parametrize("command", [("INCR", "n"), ("BITFIELD", "bits", "INCRBY", "i64", 0, -(2**60) - 1)])
def test_an_integer_that_a_script_would_round_is_an_error_that_says_what_ran(locks, command):
    with locks.lock("a") as lease:
        assert lease.execute(("INCRBY", "n", 2**53 - 1)) == [2**53 - 1]
        with pytest.raises(LockError, match=r"all 2 commands ran.*command 1"):
            lease.execute(command, ("SET", "done", 1))
        assert lease.execute(("GET", "done")) == [b"1"]


def test_select_is_refused(locks):
    with locks.lock("a") as lease, pytest.raises(ValueError, match="SELECT"):
        lease.execute(("select", 1), ("SET", "n", 1))
