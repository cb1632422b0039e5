"""One throwaway server."""

from __future__ import annotations

import atexit
import ipaddress
import os
import signal
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any
from urllib.parse import quote

from redis import AuthenticationError, Redis, ResponseError
from redis.backoff import NoBackoff
from redis.retry import Retry

from . import _binary
from ._deployment import Deployment, launch
from ._errors import PortTaken, ServerError
from ._ports import Port
from ._process import Process
from ._wait import until

_DEFAULTS = (
    'save ""',
    "appendonly no",
    # It would refuse peers on 127.0.0.2 and up; we only ever bind to loopback.
    "protected-mode no",
    # Replicas sync at once, and leave no snapshot that a restart would load.
    "repl-diskless-sync yes",
    "repl-diskless-sync-delay 0",
    "rdb-del-sync-files yes",
)


def server(*config: str, host: str = "127.0.0.1", password: str | None = None) -> Server:
    """Start a server on a free loopback port. `config` is lines of redis.conf, such as "maxmemory 2mb"."""

    def build(stack: ExitStack) -> Server:
        node = stack.enter_context(Server(host, password))
        node._configure(*config)
        node.start()
        return node

    return launch(build)


class Server(Deployment):
    """A real server process, as `server()` returns it. It keeps its port and directory until closed."""

    def __init__(self, host: str, password: str | None) -> None:
        if not ipaddress.ip_address(host).is_loopback:
            raise ValueError(f"host must be a loopback address, not {host!r}")
        self._program = _binary.find()
        self._port = Port(host)
        self._process = Process()
        self._flags: list[str] = []
        self._frozen = False
        self.host = host
        self.port = self._port.number
        self.password = password
        self.directory = self._process.directory
        self.servers = [self]
        atexit.register(self.close)

    def __repr__(self) -> str:
        return f"<Server {self.address}>"

    @property
    def address(self) -> str:
        """`host:port`, as a URL spells it."""
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def url(self) -> str:
        return f"redis://{userinfo(self.password)}{self.address}/0"

    @property
    def target(self) -> str:
        return self.url

    @property
    def pid(self) -> int:
        """The id of the latest process."""
        return self._process.pid

    @property
    def live(self) -> bool:
        """Whether the process is running and not frozen."""
        return self._process.running and not self._frozen

    def redis(self, **options: Any) -> Redis:
        """A new redis-py client that never resends a command. `options` go to `redis.Redis`."""
        defaults: dict[str, Any] = {
            "host": self.host,
            "port": self.port,
            "password": self.password,
            "retry": Retry(NoBackoff(), 0),
        }
        return Redis(**defaults | options)

    def start(self) -> None:
        """Start again on the same port and directory, unless running. Returns once the server answers."""
        self._check_owned()
        if not self._process.running:
            start_all([self])

    def kill(self) -> None:
        """Crash the server with SIGKILL. Returns once it is gone."""
        self._check_owned()
        self._process.kill()

    def restart(self) -> None:
        """Crash and start again. The data is lost unless persistence was configured."""
        self.kill()
        self.start()

    def freeze(self) -> None:
        """Suspend the process: connections open and stay open, but get no reply."""
        self._signal(signal.SIGSTOP)
        self._frozen = True

    def thaw(self) -> None:
        """Resume after `freeze()`."""
        if self._frozen and self._process.running:
            self._signal(signal.SIGCONT)
        self._frozen = False

    def close(self) -> None:
        self._process.close()
        self._port.release()
        atexit.unregister(self.close)

    def _configure(self, *config: str) -> None:
        # Written once: Sentinel records roles in this file, and a restart should keep them.
        lines = [f"bind {self.host}", f"port {self.port}", *_DEFAULTS]
        if _binary.major_version(self._program) >= 7:
            # Redis 6.2 has neither option, and behaves this way already.
            lines += ["enable-debug-command local", f"bind-source-addr {self.host}"]
        if self.password:
            lines += [f"requirepass {quoted(self.password)}", f"masterauth {quoted(self.password)}"]
        (self.directory / "server.conf").write_text("\n".join([*lines, *config, ""]), encoding="utf-8")

    def _call(self, *command: str | int) -> Any:
        """One raw RESP2 reply, over a connection that does not linger in a test's CLIENT LIST."""
        with self.redis(protocol=2, decode_responses=True, socket_timeout=3) as client:
            return client.execute_command(*command)

    def _spawn(self) -> None:
        if not self._port.is_free():
            raise PortTaken(f"another program has taken {self.address}")
        self._frozen = False
        self._process.spawn(self._program, self.directory / "server.conf", *self._flags)

    def _answers(self) -> bool:
        if not self._process.running:
            log = self._process.log()
            error = PortTaken if "Address already in use" in log else ServerError
            raise error(f"{self._program} stopped while starting:\n{log[-2000:]}")
        # The config may lock us out, but a refusal is an answer too.
        with suppress(AuthenticationError, ResponseError):
            self._call("PING")
        return self._process.running

    def _signal(self, number: int) -> None:
        if not self._process.running:
            raise ServerError(f"{self!r} is not running")
        os.kill(self.pid, number)

    def _check_owned(self) -> None:
        if not self._process.owned:
            raise ServerError(f"{self!r} is closed, or belongs to the process that this one forked from")


def start_all(servers: Sequence[Server]) -> None:
    for node in servers:
        node._spawn()
    for node in servers:
        until(node._answers, f"{node!r} to start")


def userinfo(password: str | None) -> str:
    return f":{quote(password, safe='')}@" if password else ""


def quoted(value: str) -> str:
    """Any text as one word of a config file."""
    return '"' + "".join(f"\\x{byte:02x}" for byte in value.encode()) + '"'
