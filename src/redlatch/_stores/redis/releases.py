"""Releases that failed are sent again, until they succeed or Redis will have dropped their requests anyway."""

from collections.abc import Callable, Sequence

from ..._port import Failure, Released
from ..._runtime.clock import now
from .store import Request

PAUSE = 0.1


class Retries:
    """One for each server that a backend releases on. Every attempt's outcome must be noted."""

    def __init__(self, release: Callable[[Sequence[Request], Released], object]) -> None:
        self._release = release
        self.pending: dict[Request, float] = {}  # and when Redis will have dropped each
        self._in_flight = False
        self._due = 0.0

    def note_failure(self, request: Request, failure: Failure) -> None:
        if request.reached and not failure.lasting:
            self.pending.setdefault(request, now() + request.term / 1000)

    def note_answer(self, request: Request) -> None:
        self.pending.pop(request, None)

    def tick(self) -> None:
        moment = now()
        if self.pending and not self._in_flight and moment >= self._due:
            self.pending = {request: until for request, until in self.pending.items() if moment < until}
            if self.pending:
                self._in_flight = True
                self._release(list(self.pending), self._retried)

    def _retried(self, outcome: bool | Failure) -> None:
        self._in_flight, self._due = False, now() + PAUSE
