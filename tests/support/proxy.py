"""A TCP proxy that breaks the network between a client and a test server, on request."""

import asyncio
import functools
import threading
import time
from contextlib import suppress

import hiredis

from redlatch.testing._ports import Port

HOST = "127.0.0.1"


def _on_loop(method):
    """Run in the proxy's thread, and return only once the change is in force."""

    @functools.wraps(method)
    def call(self, *args, **kwargs):
        return asyncio.run_coroutine_threadsafe(method(self, *args, **kwargs), self._loop).result(10)

    return call


class Proxy:
    """One thread serves all connections, so that tests can count the threads of the code they test.

    `requests` has every command that clients sent, as a list of bytes, whether or not it got through.
    """

    def __init__(self, server):
        self._port = Port(HOST)
        self.host = HOST
        self.port = self._port.number
        self.url = server.url.replace(server.address, f"{HOST}:{self.port}", 1)
        self.requests = []
        self._server = server
        self._links = set()
        self._listener = None
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="proxy", daemon=True)
        self._thread.start()
        self.heal()

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.close()

    def close(self):
        if self._loop.is_closed():
            return
        self.refuse()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._port.release()

    @_on_loop
    async def heal(self):
        """End every fault. As with TCP, what was held up now arrives; `cut()` first to lose it."""
        self._blackholed = False
        self._delay = 0.0
        self._drop = None
        for link in self._links:
            link.passing.set()
        if self._listener is None:
            self._listener = await asyncio.start_server(self._accept, HOST, self.port, backlog=1024)

    @_on_loop
    async def blackhole(self):
        """Connections stay open and new ones are accepted, but nothing passes."""
        self._blackholed = True
        for link in self._links:
            link.passing.clear()

    @_on_loop
    async def cut(self):
        """Close the current connections."""
        await _close(self._links)

    @_on_loop
    async def refuse(self):
        """Look like a dead server: close the current connections and refuse new ones."""
        if self._listener is not None:
            self._listener.close()
            self._listener = None
        # A connection that was just accepted takes a few turns of the loop to become a link.
        for _ in range(5):
            await asyncio.sleep(0)
        await _close(self._links)

    @_on_loop
    async def drop_next_reply(self, containing=b""):
        """Let the server run the next request with these bytes, but close that connection unanswered."""
        self._drop = containing

    @_on_loop
    async def delay(self, seconds):
        """Add this latency in each direction."""
        self._delay = seconds

    @_on_loop
    async def point_at(self, server):
        """Send new connections to another server. Current ones stay where they are."""
        self._server = server

    @_on_loop
    async def cut_subscribers(self):
        """Close the connections that have subscribed."""
        await _close(link for link in self._links if link.subscribed)

    @_on_loop
    async def mute_subscribers(self):
        """Blackhole the connections that have subscribed so far."""
        for link in self._links:
            if link.subscribed:
                link.passing.clear()

    def _accept(self, reader, writer):
        link = _Link(self, reader, writer)
        self._links.add(link)
        link.task.add_done_callback(lambda _: self._links.discard(link))


async def _close(links):
    tasks = [link.task for link in links]
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


class _Link:
    """A client's connection and its counterpart to the server."""

    def __init__(self, proxy, reader, writer):
        self.subscribed = False
        self.passing = asyncio.Event()
        if not proxy._blackholed:
            self.passing.set()
        self._proxy = proxy
        self._parser = hiredis.Reader()
        self._doomed = False
        self.task = asyncio.create_task(self._run(reader, writer, proxy._server))
        self.task.add_done_callback(lambda _: writer.transport.abort())

    async def _run(self, client_reader, client_writer, server):
        requests, replies = asyncio.Queue(), asyncio.Queue()
        async with asyncio.TaskGroup() as group:
            pumps = [group.create_task(self._read_requests(client_reader, requests))]
            await self.passing.wait()
            # If the server is down, the client's connection just closes.
            with suppress(OSError):
                server_reader, server_writer = await asyncio.open_connection(server.host, server.port)
                try:
                    pumps.append(group.create_task(self._deliver(requests, server_writer)))
                    pumps.append(group.create_task(self._read_replies(server_reader, replies)))
                    await self._deliver(replies, client_writer)
                finally:
                    server_writer.transport.abort()
            for pump in pumps:
                pump.cancel()

    async def _read_requests(self, reader, queue):
        while not self._doomed and (data := await _read(reader)):
            self._inspect(data)
            self._post(queue, data)
        # The server runs all that it was sent before it sees this end and hangs up.
        self._post(queue, b"")

    async def _read_replies(self, reader, queue):
        while data := await _read(reader):
            if not self._doomed:
                self._post(queue, data)
        self._post(queue, b"")

    def _post(self, queue, data):
        queue.put_nowait((time.monotonic() + self._proxy._delay, data))

    async def _deliver(self, queue, writer):
        # With no buffer of our own, what was written is not lost when the link closes.
        writer.transport.set_write_buffer_limits(0)
        while True:
            due, data = await queue.get()
            if (wait := due - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            await self.passing.wait()
            # A peer that has gone must not stop the other direction, which may have data in flight.
            with suppress(OSError):
                if data and not writer.is_closing():
                    writer.write(data)
                    await writer.drain()
                elif not data:
                    writer.write_eof()
            if not data:
                return

    def _inspect(self, data):
        if self._parser is None:
            return
        self._parser.feed(data)
        try:
            while command := self._parser.gets():
                self._proxy.requests.append(command)
                self.subscribed |= command[0].upper() in (b"SUBSCRIBE", b"SSUBSCRIBE")
                if self._proxy._drop is not None and self._proxy._drop in b" ".join(command):
                    self._proxy._drop = None
                    self._doomed = True
        except hiredis.ProtocolError:
            self._parser = None  # TLS or an inline command: pass it on unread.


async def _read(reader):
    try:
        return await reader.read(65536)
    except OSError:
        return b""
