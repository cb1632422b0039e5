"""Programs that run in a process of their own, to be killed, stopped or watched as they exit."""

import asyncio
import os
import re
import signal
import subprocess
import sys
import textwrap
from contextlib import suppress
from pathlib import Path

from tests.support.waiting import async_until

PRELUDE = """
import asyncio, os, sys, time
import redlatch, redlatch.asyncio

def say(*words):
    os.write(1, (" ".join(map(str, words)) + "\\n").encode())
"""
NAMES = {
    "blocking": "connect, sleep, run = redlatch.connect, time.sleep, lambda main: main()\n",
    "asyncio": "connect, sleep, run = redlatch.asyncio.connect, asyncio.sleep, lambda main: asyncio.run(main())\n",
}


def program(face, source):
    """`source` is written for asyncio. Without its `async` and `await`, it is for the blocking face."""
    source = textwrap.dedent(source)
    if face == "blocking":
        source = re.sub(r"\b(async|await) ", "", source).replace(".aclose(", ".close(")
    return PRELUDE + NAMES[face] + source


class Child:
    def __init__(self, arguments, url, directory):
        directory.mkdir()
        self._out, self._err = directory / "out", directory / "err"
        self._heard = 0
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = subprocess.Popen(
                [sys.executable, *map(str, arguments)],
                env=os.environ | {"REDLATCH_URL": url, "REDLATCH_GRACE": "0"},
                cwd=Path(__file__).parents[2],
                stdin=subprocess.PIPE,
                stdout=out,
                stderr=err,
                process_group=0,
            )

    @property
    def stderr(self):
        return self._err.read_text()

    @property
    def lines(self):
        return self._out.read_text().split("\n")[:-1]

    async def line(self):
        await async_until(lambda: len(self.lines) > self._heard or self.process.poll(), 30)
        assert len(self.lines) > self._heard, self.stderr
        self._heard += 1
        return self.lines[self._heard - 1]

    def go_on(self):
        """Answer the program's `input()`."""
        self.process.stdin.write(b"\n")
        self.process.stdin.flush()

    def signal(self, number):
        self.process.send_signal(number)

    def kill(self):
        self.process.kill()
        self.process.wait()

    async def finish(self, timeout=30):
        """The lines not yet heard, after a clean exit."""
        with suppress(asyncio.TimeoutError):
            await async_until(lambda: self.process.poll() is not None, timeout)
        assert self.process.poll() == 0, f"{self.process.poll()=}\n{self.lines[-5:]}\n{self.stderr}"
        return self.lines[self._heard :]

    def close(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)  # its own group, for it may have forked
        self.process.wait()
        self.process.stdin.close()
