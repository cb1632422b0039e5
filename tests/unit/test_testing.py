import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import redis

from redlatch import testing
from redlatch.testing import _binary, _server
from redlatch.testing._wait import until
from tests.support.tls import tls_server


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_serves_until_the_block_ends():
    with testing.server("maxmemory 2mb", password='p@ss/ "wörd"#') as server:
        with redis.Redis.from_url(server.url) as client:
            assert client.info()["maxmemory"] == 2 * 1024 * 1024
            assert client.info()["process_id"] == server.pid
            assert client.execute_command("DEBUG", "SLEEP", 0)
        assert server.primaries() == server.servers == [server]
    assert not listening(server.port)
    assert not server.directory.exists()
    server.close()
    with pytest.raises(testing.ServerError, match="closed"):
        server.start()


@pytest.mark.parametrize(("config", "kept"), [((), None), (("appendonly yes", "appendfsync always"), b"1")])
def test_restart_keeps_data_only_with_persistence(config, kept):
    with testing.server(*config) as server:
        server.redis().set("key", 1)
        server.restart()
        assert server.redis().get("key") == kept


def test_freeze_and_thaw():
    with testing.server() as server:
        server.freeze()
        assert server.primaries() == []
        with pytest.raises(redis.TimeoutError):
            server.redis(socket_timeout=0.1).ping()
        server.thaw()
        assert server.redis().ping()
        server.freeze()


def test_bad_arguments_name_the_cause():
    with pytest.raises(testing.ServerError, match="no-such-option"):
        testing.server("no-such-option yes")
    with pytest.raises(ValueError, match="6 addresses"):
        testing.cluster(hosts=["127.0.0.2"])
    with pytest.raises(ValueError, match="valkey-server"):
        testing.install("python")


def test_a_lost_race_for_a_port_is_retried(monkeypatch):
    with socket.socket() as rival:

        class Raced(_server.Port):
            def __init__(self, host):
                super().__init__(host)
                monkeypatch.undo()
                rival.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                rival.bind((host, self.number))
                rival.listen()

        monkeypatch.setattr(_server, "Port", Raced)
        with testing.server() as server:
            assert server.port != rival.getsockname()[1]


def test_outlives_the_thread_that_started_it():
    with ThreadPoolExecutor(1) as pool:
        server = pool.submit(testing.server).result()
    with server:
        time.sleep(0.05)
        assert server.redis().ping()


PARENT = """
import os, sys
from redlatch import testing

server = testing.server()
if os.fork() == 0:
    with server:
        sys.exit()
os.wait()
try:
    print(server.port, server.directory, flush=True)
    sys.stdin.read()
except KeyboardInterrupt:
    pass
assert server.redis().ping()
"""


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGKILL])
def test_ends_with_its_parent_and_no_sooner(ending):
    script = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler){PARENT}"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], text=True, start_new_session=True, **pipes) as parent:
        port, directory = parent.stdout.readline().strip().split(maxsplit=1)
        assert listening(int(port))
        if ending:
            os.killpg(parent.pid, ending)
            parent.wait()
    assert parent.returncode == (-signal.SIGKILL if ending == signal.SIGKILL else 0)
    until(lambda: not Path(directory).exists() and not listening(int(port)), "the clean-up", 5)


def test_a_missing_program_is_explained(monkeypatch, tmp_path):
    monkeypatch.setenv("REDLATCH_SERVER", str(tmp_path / "absent"))
    with pytest.raises(testing.ServerError, match="REDLATCH_SERVER"):
        testing.server()
    monkeypatch.delenv("REDLATCH_SERVER")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(_binary, "_has_extra", lambda: False)
    with pytest.raises(testing.ServerError, match=r"pip install 'redlatch\[embedded\]'"):
        testing.server()


@pytest.mark.parametrize("client_certs", [False, True])
def test_tls(client_certs):
    with tls_server(client_certs) as server:
        assert server.url.startswith("rediss://")
        assert redis.Redis.from_url(server.url).ping()
        if client_certs:
            with pytest.raises(redis.ConnectionError):
                server.redis(ssl_certfile=None, ssl_keyfile=None).ping()
