"""Checking the commands that a user passes to `execute`."""

from collections.abc import Sequence
from typing import Any

MAX_WORDS = 7000  # Lua's limit on a call's arguments is near 8,000


def encode_commands(commands: Sequence[Any]) -> list[tuple[bytes, ...]]:
    if not commands:
        raise ValueError("execute() needs at least one command")
    for command in commands:
        if not isinstance(command, list | tuple) or not command:
            raise TypeError(f"a command is a tuple or list of words, such as ('SET', 'key', 1), not {command!r}")
        if len(command) > MAX_WORDS:
            raise ValueError(f"a command can have at most {MAX_WORDS:,} words, not {len(command):,}")
    encoded = [tuple(map(_word, command)) for command in commands]
    if any(command[0].upper() == b"SELECT" for command in encoded):
        raise ValueError("execute() cannot SELECT: the data must be in the lock's own database")
    return encoded


def _word(word: object) -> bytes:
    if isinstance(word, bytes | bytearray | memoryview):
        return bytes(word)
    if isinstance(word, str):
        return word.encode()
    if isinstance(word, int | float) and not isinstance(word, bool):
        return (b"%d" if isinstance(word, int) else b"%r") % word
    raise TypeError(f"a command's words must be str, bytes, int or float, not {type(word).__name__}")
