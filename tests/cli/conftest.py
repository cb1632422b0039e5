import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest


@pytest.fixture
def program(monkeypatch):
    """The installed command."""
    # Every test starts it, and compiling its imports would take longer than the test.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    return str(Path(sys.executable).with_name("redlatch"))


@pytest.fixture
def start(program, tmp_path, monkeypatch):
    """Starts the command without a terminal, in `tmp_path`. Killing it afterwards ends its job too."""
    monkeypatch.setenv("REDLATCH_GRACE", "0")
    started = []

    def spawn(*words, under=(), **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [*under, program, *words]
        started.append(subprocess.Popen(command, text=True, cwd=tmp_path, start_new_session=True, **pipes | options))
        return started[-1]

    yield spawn
    for process in started:
        with suppress(BrokenPipeError), process:
            process.kill()


@pytest.fixture
def cli(start):
    """Runs the command to its end."""

    def run(*words, input=None, **options):
        process = start(*words, **options)
        out, err = process.communicate(input, timeout=60)
        return subprocess.CompletedProcess(words, process.returncode, out, err)

    return run


@pytest.fixture
def server(server, monkeypatch):
    monkeypatch.setenv("REDLATCH_URL", server.url)
    return server


@pytest.fixture
def state():
    """The first letter of a process's state, or None once it is dead."""

    def of(pid):
        if os.path.isdir("/proc/self"):
            try:
                letter = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][:1]
            except OSError:
                return None
        else:
            letter = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout[:1]
        return None if letter in "ZX" else letter

    return of
