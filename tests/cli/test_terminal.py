"""The commands on a pseudo-terminal, under a real shell's job control."""

import os
import pty
import re
import select
import subprocess
import sys

import pytest

from tests.support.waiting import until

LOGIN = "import os; os.login_tty(0); os.execvp('bash', ['bash', '--norc', '--noprofile', '--noediting', '-i'])"
ECHO = """sh -c 'echo pid=$$.; while read line; do echo "got $line"; done'"""


class Shell:
    def __init__(self, fd):
        self._fd = fd
        self._unread = ""

    def type(self, keys):
        os.write(self._fd, keys.encode())

    def expect(self, pattern):
        while not (match := re.search(pattern, self._unread, re.DOTALL)):
            assert select.select([self._fd], [], [], 30)[0], f"no {pattern!r} in {self._unread!r}"
            self._unread += os.read(self._fd, 65536).decode(errors="replace")
        self._unread = self._unread[match.end() :]
        return match

    def status(self):
        self.expect("prompt> ")
        self.type("echo status=$?.\n")
        return int(self.expect(r"status=(\d+)\..*prompt> ")[1])

    def start_echo(self, options=""):
        self.type(f"redlatch run {options} job -- {ECHO}\n")
        pid = int(self.expect(r"pid=(\d+)\.")[1])
        self.converse("hello")
        return pid

    def converse(self, word):
        self.type(f"{word}\n")
        self.expect(f"got {word}")


@pytest.fixture
def shell(program, server, tmp_path):
    ours, theirs = pty.openpty()
    path = f"{os.path.dirname(program)}:{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "PS1": "prompt> ", "TERM": "xterm", "REDLATCH_GRACE": "0", "HISTFILE": ""}
    with subprocess.Popen([sys.executable, "-c", LOGIN], stdin=theirs, env=env, cwd=tmp_path):
        os.close(theirs)
        try:
            started = Shell(ours)
            started.expect("prompt> ")
            yield started
        finally:
            os.close(ours)  # the hang-up ends the shell and its jobs


def test_an_interactive_job_reads_the_terminal_and_gets_ctrl_c(shell, locks):
    shell.start_echo()
    shell.type("\x03")
    assert shell.status() == 130
    assert not locks.status("job").locked


def test_ctrl_c_while_waiting(shell, locks):
    with locks.lock("job"):
        shell.type("redlatch run job -- true\n")
        until(lambda: locks.status("job").waiters, 30)
        shell.type("\x03")
        assert shell.status() == 130
        assert not locks.status("job").waiters


def test_a_script_lends_the_terminal_and_gets_it_back(shell, tmp_path):
    (tmp_path / "script").write_text(f'redlatch run job -- {ECHO}\necho over\nread line\necho "script has $line"\n')
    shell.type("sh script\n")
    shell.converse("hello")
    shell.type("\x04")
    shell.expect("over")
    shell.type("it\n")
    shell.expect("script has it")


def test_ctrl_z_and_fg(shell, state):
    pid = shell.start_echo()
    shell.type("\x1a")
    shell.expect("Stopped.*prompt> ")
    assert state(pid) == "T"
    shell.type("fg\n")
    shell.converse("again")
    shell.type("\x04")
    assert shell.status() == 0


def test_a_job_suspended_past_its_lease_never_runs_again(shell, locks, state):
    shell.type("""redlatch run --ttl 3 job -- sh -c 'trap "echo woke-$((1+1))" CONT TERM; echo pid=$$.; read _'\n""")
    pid = int(shell.expect(r"pid=(\d+)\.")[1])
    shell.type("\x1a")
    shell.expect("Stopped.*prompt> ")
    with locks.lock("job", wait=30):
        assert state(pid) == "T"
        shell.type("fg\n")
        assert "woke-2" not in shell.expect(".*was lost")[0]
        assert shell.status() == 76
    until(lambda: state(pid) is None)


def test_watch_follows_changes_and_outlasts_an_outage(shell, server, locks):
    shell.type("redlatch status --watch --every 100ms\n")
    shell.expect("No locks are in use")
    with locks.lock("newcomer"):
        shell.expect("1 in use.*newcomer")
    server.kill()
    shell.expect(str(server.port))
    server.start()
    shell.expect("0 in use")
    shell.type("\x03")
    assert shell.status() == 130
