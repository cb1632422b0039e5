"""A relay that lengthens round trips: `delay.py PORT...` prints the loopback port that stands in for each.

Each line of its input sets the seconds for which it holds replies back, and it ends when its input does. Requests pass
at once, which gives the same round trip for half the timers.
"""

import contextlib
import select
import selectors
import socket
import sys
from collections import deque
from functools import partial
from statistics import quantiles
from time import monotonic as now

HOST = "127.0.0.1"
PING = b"*1\r\n$4\r\nPING\r\n"


class Relay:
    def __init__(self, ports):
        self._hold = 0
        self._held = deque()
        self._selector = selectors.DefaultSelector()
        self._watch(sys.stdin, self._obey)
        self.ports = [self._listen(port) for port in ports]

    def serve(self):
        held, selector = self._held, self._selector
        while True:
            if held:
                # epoll's own timeout is in whole milliseconds. That of select() is in microseconds.
                select.select([selector], (), (), max(0, held[0][0] - now()))
            for key, _ in selector.select(0 if held else None):
                key.data()
            while held and held[0][0] <= now():
                _send(*held.popleft()[1:])

    def _watch(self, source, on_readable):
        self._selector.register(source, selectors.EVENT_READ, on_readable)

    def _obey(self):
        self._hold = float(sys.stdin.readline() or sys.exit())
        print(flush=True)

    def _listen(self, port):
        listener = socket.create_server((HOST, 0), backlog=socket.SOMAXCONN)
        self._watch(listener, partial(self._accept, listener, port))
        return listener.getsockname()[1]

    def _accept(self, listener, port):
        client, server = listener.accept()[0], connect(port)
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._watch(client, lambda: _send(server, self._read(client)))
        self._watch(server, lambda: self._held.append((now() + self._hold, client, self._read(server))))

    def _read(self, source):
        with contextlib.suppress(OSError):
            if data := source.recv(65536):
                return data
        # The pair is closed when both directions have ended, and nothing refers to it any more.
        self._selector.unregister(source)
        return b""


def _send(to, data):
    with contextlib.suppress(OSError):
        if data:
            to.sendall(data)
        else:
            to.shutdown(socket.SHUT_WR)


def connect(port):
    link = socket.create_connection((HOST, port))
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return link


def round_trips(port, count=200):
    """The quartiles of the time that a PING takes."""
    times = []
    with connect(port) as link:
        for _ in range(count):
            began = now()
            link.send(PING)
            link.recv(64)
            times.append(now() - began)
    return quantiles(times)


if __name__ == "__main__":
    relay = Relay(map(int, sys.argv[1:]))
    print(*relay.ports, flush=True)
    relay.serve()
