"""The real Redisson, in a Java process that obeys orders. See java/."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

RUN = Path(__file__).parents[2] / "java" / "run.sh"


class Redisson:
    def __init__(self, process):
        self._process = process

    def order(self, verb, kind, name, *arguments):
        self._process.stdin.write("\t".join(map(str, (verb, kind, name, *arguments))) + "\n")
        self._process.stdin.flush()

    def answer(self):
        line = self._process.stdout.readline()
        assert line and not line.startswith("error"), line
        return json.loads(line)

    def __call__(self, *order):
        self.order(*order)
        return self.answer()


@contextmanager
def redisson(url):
    """Builds the driver if need be."""
    with subprocess.Popen([RUN, "obey", url], stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as java:
        try:
            assert java.stdout.readline() == "ready\n"
            yield Redisson(java)
        finally:
            java.kill()
