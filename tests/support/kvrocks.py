"""A throwaway Kvrocks, from conda-forge."""

import fcntl
import subprocess
import sys
from pathlib import Path

from redlatch.testing import Server, _fetch
from redlatch.testing._deployment import launch

PREFIX = Path(__file__).parents[2] / ".cache" / "kvrocks"


def program():
    PREFIX.parent.mkdir(exist_ok=True)
    with open(PREFIX.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (PREFIX / "bin" / "kvrocks").exists():
            subprocess.run([sys.executable, "-P", _fetch.__file__, "kvrocks", PREFIX], check=True)
    return PREFIX / "bin" / "kvrocks"


class Kvrocks(Server):
    def _spawn(self):
        options = {"bind": self.host, "port": self.port, "dir": self.directory, "workers": 2}
        self._process.spawn(program(), *(str(word) for name, value in options.items() for word in (f"--{name}", value)))


def kvrocks():
    def build(stack):
        node = stack.enter_context(Kvrocks("127.0.0.1", None))
        node.start()
        return node

    return launch(build)
