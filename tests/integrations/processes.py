"""Running the examples and the frameworks as a user would."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"
APPS = Path(__file__).with_name("apps")


@contextmanager
def python(server, *arguments, path=(), cwd=None, output=subprocess.PIPE, **variables):
    """A Python process that uses the server. It and its children are gone after the block."""
    search = os.pathsep.join(filter(None, [*map(str, path), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"REDLATCH_URL": server.url, "REDLATCH_GRACE": "0", "PYTHONPATH": search} | variables
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=environment,
        stdout=output,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


def finished(process, status=0):
    """What it printed."""
    output, _ = process.communicate(timeout=90)
    assert process.returncode == status, output
    return output
