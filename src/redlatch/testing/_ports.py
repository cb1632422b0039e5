"""Ports that stay ours, even while the server on them is down."""

import secrets
import socket

from ._errors import ServerError

# A Cluster's bus listens 10,000 higher. Both stay below the ports given to outgoing connections.
_PORTS = range(10_000, 20_000)
_BUS_OFFSET = 10_000


class Port:
    """A free TCP port, claimed by binding its UDP twin: other processes see that, and it ends with us."""

    def __init__(self, host: str) -> None:
        self._host = host
        self._family = socket.AF_INET6 if ":" in host else socket.AF_INET
        error = None
        for _ in range(200):
            self.number = secrets.choice(_PORTS)
            self._claim = socket.socket(self._family, socket.SOCK_DGRAM)
            try:
                self._claim.bind((host, self.number))
                self._probe(self.number)
                self._probe(self.number + _BUS_OFFSET)
            except OSError as caught:
                error = caught
                self._claim.close()
            else:
                return
        raise ServerError(f"cannot find a port to listen on at {host}: {error}")

    def is_free(self) -> bool:
        try:
            self._probe(self.number)
        except OSError:
            return False
        return True

    def release(self) -> None:
        self._claim.close()

    def _probe(self, number: int) -> None:
        with socket.socket(self._family) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((self._host, number))
