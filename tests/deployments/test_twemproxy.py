"""A proxy that hangs up on every command that it does not know, SUBSCRIBE among them."""

import time
from contextlib import closing

import pytest

from redlatch import LockUnavailable
from redlatch.testing._ports import Port
from redlatch.testing._process import Process
from tests.support.slow_proxy import SlowProxy
from tests.support.waiting import until

pytestmark = pytest.mark.extended


class Twemproxy:
    host = "127.0.0.1"

    def __init__(self, server):
        self._ports, self._process = [Port(self.host), Port(self.host)], Process()
        self.port, statistics = (port.number for port in self._ports)
        self.address = f"{self.host}:{self.port}"
        self.url = f"redis://{self.address}"
        config = self._process.directory / "proxy.yml"
        config.write_text(f"pool:\n  listen: {self.address}\n  redis: true\n  servers:\n    - {server.address}:1\n")
        self._process.spawn("/usr/sbin/nutcracker", "-c", config, "-a", self.host, "-s", str(statistics))
        until(lambda: not self._ports[0].is_free())

    def close(self):
        self._process.close()
        for port in self._ports:
            port.release()


@pytest.fixture
def twemproxy(server):
    with closing(Twemproxy(server)) as started:
        yield started


def test_waiters_poll_and_do_not_keep_reconnecting(face, twemproxy):
    with SlowProxy(twemproxy) as counter:
        locks = face.connect(counter.url)
        lease = face.do(locks.lock("a").acquire)
        waiter = face.start(face.connect(counter.url).lock("a").acquire, timeout=30)
        time.sleep(1)
        settled = counter.connections
        time.sleep(1)
        assert counter.connections == settled
        face.do(lease.release)
        assert waiter.result(10).token > lease.token


def test_a_dead_server_behind_it_is_an_outage_that_can_pass(face, server, twemproxy):
    locks = face.connect(twemproxy.url)
    face.do(face.do(locks.lock("a").acquire).release)
    server.kill()
    with pytest.raises(LockUnavailable, match="refused: ERR"):
        face.do(locks.status, "a")
    waiter = face.start(locks.lock("a").acquire, timeout=20)
    time.sleep(0.3)
    server.start()
    assert waiter.result(10)
