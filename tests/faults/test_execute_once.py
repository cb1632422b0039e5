"""`execute` never runs its commands twice, even if Redis forgets that it ran them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from redlatch import LockUnavailable, testing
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
        with pytest.raises(LockUnavailable, match="may or may not have run"):
            counting.result()
        assert copy.get("n") == b"1"


def test_select_is_refused(locks):
    with locks.lock("a") as lease, pytest.raises(ValueError, match="SELECT"):
        lease.execute(("select", 1), ("SET", "n", 1))
