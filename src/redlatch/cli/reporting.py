"""Exit statuses, and words for people."""

import sys
from contextlib import suppress

# From sysexits.h, so that they seldom collide with a job's own.
REFUSED = 65
UNAVAILABLE = 69
BUSY = 75
LOST = 76
# As in the shell.
CANNOT_EXECUTE = 126
NOT_FOUND = 127
SIGNALLED = 128


def escaped(text: str) -> str:
    """Text from elsewhere, made unable to move the cursor or to reorder a line."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def complain(message: str) -> None:
    # A closed terminal or pipe must not change the exit status.
    with suppress(OSError):
        print(f"redlatch: {escaped(message)}", file=sys.stderr, flush=True)
