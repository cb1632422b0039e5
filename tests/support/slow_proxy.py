"""Two more faults for the proxy: a narrow network, and connections that die without a reset."""

import math
import time

from tests.support.proxy import Proxy, _Link, _on_loop


class SlowProxy(Proxy):
    rate = math.inf  # bytes a second, for each connection and direction
    connections = 0

    @_on_loop
    async def forget_connections(self):
        """As a NAT does: nothing passes on the current connections, and new ones work."""
        for link in self._links:
            link.passing.clear()

    def _accept(self, reader, writer):
        self.connections += 1
        link = _SlowLink(self, reader, writer)
        self._links.add(link)
        link.task.add_done_callback(lambda _: self._links.discard(link))


class _SlowLink(_Link):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._free_at = {}

    def _post(self, queue, data):
        self._free_at[queue] = max(self._free_at.get(queue, 0), time.monotonic()) + len(data) / self._proxy.rate
        queue.put_nowait((self._free_at[queue], data))
