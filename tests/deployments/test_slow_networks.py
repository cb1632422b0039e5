"""Slow lookups, logins and links, and connections that die in silence.

With a ttl of 4 s or less, a client takes one second of silence for an outage.
"""

import socket
import sys
import time
from subprocess import run

import pytest
from redis.credentials import CredentialProvider

from redlatch import LockUnavailable, testing
from tests.support.slow_proxy import SlowProxy
from tests.support.waiting import until

TTL = 4
SLOW = 1.6


@pytest.fixture
def proxy(server):
    with SlowProxy(server) as started:
        yield started


def test_a_slow_name_lookup_is_only_slow(face, server, monkeypatch):
    look_up = socket.getaddrinfo

    def slowly(host, *rest):
        time.sleep(SLOW * (host == "slow.invalid"))
        return look_up(server.host, *rest)

    monkeypatch.setattr(socket, "getaddrinfo", slowly)
    assert face.do(face.connect(f"slow.invalid:{server.port}", ttl=TTL).lock("a").acquire, blocking=False)


class Provider(CredentialProvider):
    delay = 0
    error = None

    def get_credentials(self):
        time.sleep(self.delay)
        if self.error:
            raise self.error
        return "default", "secret"


def test_a_lease_outlasts_a_reconnection_with_a_slow_credential_provider(face):
    with testing.server(password="secret") as node:
        provider = Provider()
        locks = face.connect(face.redis.Redis(host=node.host, port=node.port, credential_provider=provider), ttl=TTL)
        lease = face.do(locks.lock("a").acquire)
        provider.delay = SLOW
        node.redis().client_kill_filter(user="default", skipme=True)
        face.do(lease.extend, TTL)
        assert lease.valid


def test_a_failing_credential_provider_is_an_outage_that_can_pass(face):
    with testing.server(password="secret") as node:
        provider = Provider()
        locks = face.connect(face.redis.Redis(host=node.host, port=node.port, credential_provider=provider))
        face.do(face.do(locks.lock("a").acquire).release)
        provider.error = KeyError("no token yet")
        node.redis().client_kill_filter(user="default", skipme=True)
        with pytest.raises(LockUnavailable, match="credential provider failed: KeyError"):
            face.do(locks.status, "a")
        waiter = face.start(locks.lock("a").acquire, timeout=20)
        time.sleep(0.2)
        provider.error = None
        assert waiter.result(10)


def test_a_large_result_on_a_slow_link_costs_no_lease(face, proxy):
    locks, result = face.connect(proxy.url, ttl=1), b"x" * 1_000_000
    bystander = face.do(locks.lock("held").acquire)
    face.do(locks.once, "loads the scripts", lambda: 1, keep=60)
    proxy.rate = len(result) / SLOW
    assert face.do(locks.once, "report", lambda: result, keep=60) == result
    assert face.do(locks.once, "report", lambda: b"again", keep=60) == result
    assert bystander.valid


def test_a_connection_that_died_in_silence_is_replaced_within_the_call(face, proxy):
    locks = face.connect(proxy.url, ttl=TTL)
    face.do(face.do(locks.lock("a").acquire).release)
    proxy.forget_connections()
    lease = face.do(locks.lock("a").acquire, blocking=False)
    for value in (b"x", b"x" * 5_000_000):
        face.do(lease.execute, ("SET", "value", value))
        proxy.forget_connections()
        assert face.start(lease.execute, ("SET", "value", value), ("INCR", len(value))).result(10) == [b"OK", 1]


def test_dead_connections_to_sentinels_are_replaced_within_the_call(face):
    with testing.sentinel(replicas=0, down_after=30) as group:
        proxies = [SlowProxy(node) for node in group.sentinels]
        try:
            service = group.service
            hosts = ";".join(f"sentinel://{each.host}:{each.port}" for each in proxies)
            locks = face.connect(f"{hosts}?master_name={service}", ttl=TTL, grace=1.2)
            face.do(locks.status, "a")
            time.sleep(2.5)  # it stops asking the Sentinels, and what they said goes stale
            for each in proxies:
                each.forget_connections()
            assert not face.do(locks.lock("a").locked)
        finally:
            for each in proxies:
                each.close()


def test_a_stalled_server_keeps_its_connection_and_gets_no_request_twice(face, server):
    locks, admin = face.connect(server.url, ttl=30), server.redis()
    face.do(locks.status, "a")
    before = {client["id"] for client in admin.client_list()}
    server.freeze()
    status = face.start(locks.status, "a")
    time.sleep(1.2)
    server.thaw()
    status.result(10)
    until(lambda: {client["id"] for client in admin.client_list()} == before)


def test_a_new_connection_never_confirms_what_replicas_have(face):
    """WAIT is slow by design, and on a connection that wrote nothing it confirms at once."""
    with testing.sentinel(replicas=1, down_after=30) as group:
        [primary] = group.primaries()
        locks = face.connect(primary.url, replicas=1, ttl=30)
        face.do(face.do(locks.lock("a").acquire, timeout=20).release)
        next(node for node in group.servers if node is not primary).freeze()
        with pytest.raises(LockUnavailable, match="only 0 of the 1 replicas"):
            face.do(locks.lock("a").acquire, blocking=False)


@pytest.mark.parametrize("face_name", ["redlatch", "redlatch.asyncio"])
def test_running_out_of_descriptors_is_an_outage(server, face_name):
    source = f"""
import asyncio, inspect, os, resource, {face_name}

async def attempt(locks):
    try:
        lease = locks.lock(os.urandom(8).hex()).acquire(timeout=0.2)
        return "held" if (await lease if inspect.isawaitable(lease) else lease) else "busy"
    except redlatch.LockUnavailable as error:
        return "outage" if "Too many open files" in str(error) else repr(error)

async def main():
    locks = {face_name}.connect({server.url!r}, grace=0)
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    hoard = []
    try:
        while True:
            hoard.append(os.dup(0))
    except OSError:
        pass
    for _ in range(5):
        print(await attempt(locks))
        os.close(hoard.pop())

asyncio.run(main())
"""
    child = run([sys.executable, "-c", source], capture_output=True, text=True, timeout=60, input="")
    outcomes = child.stdout.splitlines()
    assert "Traceback" not in child.stderr
    assert (outcomes[0], outcomes[-1], set(outcomes)) == ("outage", "held", {"outage", "held"})
