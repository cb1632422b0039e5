"""The record of a run: a directory with a file of JSON lines per process, all on one monotonic clock."""

import json
import os
import time
from pathlib import Path

now = time.monotonic


class Journal:
    """Unbuffered, so that a killed process loses nothing that it wrote. The checker lists the records."""

    def __init__(self, directory: Path, name: str):
        self._file = os.open(directory / f"{name}.jsonl", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)

    def write(self, *record):
        os.write(self._file, json.dumps(record).encode() + b"\n")


class Observer:
    """Turns readings of `lease.remaining` into the spans in which the lease was valid.

    A reading holds for the time that it promises, so a frozen holder counts too. If the promise is
    seen to be withdrawn early, the span ends at the last good reading.
    """

    LONGEST = 0.1  # the most that a kill can erase

    def __init__(self, lease, on_span, clock=now):
        self._lease, self._on_span, self._clock = lease, on_span, clock
        self._start = None
        self._seen = self._promised = 0.0

    def look(self) -> bool:
        before = self._clock()
        remaining = self._lease.remaining
        after = self._clock()
        if self._start is not None:
            if after >= self._promised:
                self._end(self._promised)
            elif remaining <= 0:
                self._end(self._seen)
            elif before - self._start > self.LONGEST:
                self._end(before)
                self._start = before
        if remaining > 0:
            self._seen, self._promised = before, before + remaining
            if self._start is None:
                self._start = after
        return remaining > 0

    def finish(self):
        """Call just before the release."""
        if self.look():
            self._end(self._seen)

    def _end(self, end):
        if end >= self._start:
            self._on_span(self._start, end)
        self._start = None
