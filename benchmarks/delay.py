"""A proxy that lengthens round trips: `delay.py SECONDS PORT...` prints the loopback port that stands in for each.

Only replies are held back, which gives the same round trip for half the timers. It waits in select(), whose
timeout is in microseconds: epoll's, and so asyncio's, is in whole milliseconds. It ends when its input does.
"""

import contextlib
import select
import socket
import sys
from collections import deque
from time import monotonic as now

HOST = "127.0.0.1"


def serve(delay, ports):
    listeners = {socket.create_server((HOST, 0)): port for port in ports}
    print(*(listener.getsockname()[1] for listener in listeners), flush=True)
    routes, due = {}, deque()

    def forward(to, data):
        with contextlib.suppress(OSError):
            to.sendall(data)
        if not data:
            routes.pop(to, None)
            to.close()

    while True:
        timeout = max(0, due[0][0] - now()) if due else None
        for source in select.select([sys.stdin, *listeners, *routes], (), (), timeout)[0]:
            if source is sys.stdin:
                return
            if source in listeners:
                client, server = source.accept()[0], socket.create_connection((HOST, listeners[source]))
                for end in client, server:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                routes |= {client: (server, False), server: (client, True)}
            elif source in routes:
                (to, late), data = routes[source], b""
                with contextlib.suppress(OSError):
                    data = source.recv(65536)
                if late:
                    due.append((now() + delay, to, data))
                else:
                    forward(to, data)
                if not data:
                    del routes[source]
                    source.close()
        while due and due[0][0] <= now():
            forward(*due.popleft()[1:])


if __name__ == "__main__":
    serve(float(sys.argv[1]), [int(port) for port in sys.argv[2:]])
