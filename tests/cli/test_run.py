"""`redlatch run`: arguments, streams and exit statuses."""

import os
import subprocess
import sys

import pytest

from redlatch import testing
from redlatch.cli.options import DURATION
from tests.faults.scene import Scene
from tests.support.waiting import until


def test_streams_arguments_and_status_pass_through(cli, locks):
    script = 'cat; printf "%s|" "$REDLATCH_NAME" "$@"; echo oops >&2; exit 3'
    done = cli("run", "jöb 1", "--", "sh", "-c", script, "sh", "-n", "$HOME *", "--", input="in:")
    assert (done.returncode, done.stdout, done.stderr) == (3, "in:jöb 1|-n|$HOME *|--|", "oops\n")
    assert not locks.status("jöb 1").locked


def test_the_job_has_the_token_and_inherited_descriptors(start, locks):
    reader, writer = os.pipe()
    script = f"echo $REDLATCH_TOKEN >/dev/fd/{writer}; read _"
    job = start("run", "job", "sh", "-c", script, pass_fds=[writer])
    os.close(writer)
    with open(reader) as pipe:
        token = int(pipe.readline())
    assert [(holder.token, holder.pid) for holder in locks.status("job").holders] == [(token, job.pid)]
    assert job.communicate("\n") == ("", "")
    assert job.returncode == 0


@pytest.mark.parametrize(("command", "status"), [("no-such-command", 127), ("/dev/null", 126)])
def test_a_command_that_cannot_start(cli, locks, command, status):
    done = cli("run", "job", "--", command)
    assert done.returncode == status
    assert command in done.stderr
    assert not locks.status("job").locked


@pytest.mark.parametrize(("options", "status"), [("-n", 75), ("-w 50ms -E 9", 9), ("-nE0", 0), ("-ns", 75)])
def test_busy(cli, locks, options, status):
    with locks.lock("job"):
        done = cli("run", *options.split(), "job", "--", "echo", "ran")
        assert (done.returncode, done.stdout, done.stderr) == (status, "", "")
        assert not locks.status("job").waiters


def test_an_outage_is_never_taken_for_busy(cli, server):
    server.kill()
    done = cli("run", "-n", "-E", "0", "--url", f"redis://:hunter2@{server.address}", "job", "--", "echo", "ran")
    assert (done.returncode, done.stdout) == (69, "")
    assert server.address in done.stderr
    assert "hunter2" not in done.stderr


def test_with_no_limit_it_waits_out_an_outage_and_says_so_once(start, server):
    server.kill()
    waiting = start("run", "job", "--", "echo", "ran")
    assert "waiting until Redis is back" in waiting.stderr.readline()
    server.start()
    assert (*waiting.communicate(timeout=30), waiting.returncode) == ("ran\n", "", 0)


def test_a_wrong_password_is_not_waited_out(cli):
    with testing.server(password="right") as server:
        assert cli("run", "--url", f"redis://:wrong@{server.address}", "job", "--", "true").returncode == 69


def test_durable_skips_the_pause_after_a_restart(cli):
    with testing.server("appendonly yes", "appendfsync always") as server, Scene(server) as scene:
        scene.skip_grace()
        server.restart()
        assert cli("run", "-n", "--durable", "--grace", "1h", "--url", server.url, "job", "--", "true").returncode == 0


def test_no_url(cli):
    done = cli("run", "job", "--", "true")
    assert done.returncode == 69
    assert "REDLATCH_URL" in done.stderr


def test_shared_and_limited_jobs_run_beside_others(cli, locks):
    with locks.rwlock("files").read, locks.semaphore("pool", 2):
        assert cli("run", "-n", "-s", "files", "--", "true").returncode == 0
        assert cli("run", "-n", "--limit", "2", "pool", "--", "true").returncode == 0
        with locks.semaphore("pool", 2):
            assert cli("run", "-n", "--limit", "2", "pool", "--", "true").returncode == 75
        assert cli("run", "-n", "pool", "--", "true").returncode == 65


def test_min_hold_and_prefix(cli, connect, server):
    assert cli("run", "--prefix", "app:", "--min-hold", "5m", "job", "--", "true").returncode == 0
    assert connect(server.url, prefix="app:").status("job").holders[0].remaining > 200


def test_a_waiter_runs_after_the_release(start, locks):
    with locks.lock("job"):
        job = start("run", "job", "--", "echo", "ran")
        until(lambda: locks.status("job").waiters, 30)
    assert job.communicate() == ("ran\n", "")


def test_a_grace_period_is_waited_out_in_silence_even_with_n(cli, server):
    with server.redis() as client:
        client.flushall()
    done = cli("run", "-n", "--grace", "1.5s", "job", "--", "echo", "ran")
    assert (done.returncode, done.stdout, done.stderr) == (0, "ran\n", "")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("job", "name a command"),
        ("job -n -- true", "options go before NAME"),
        ("-w soon job -- true", "'soon' is not a duration"),
        ("--ttl 0 job -- true", "ttl must be"),
        ("-s --limit 2 job -- true", "contradict"),
        ("--url localhost job -- true", "starts with redis://"),
    ],
)
def test_bad_usage(cli, words, cause):
    done = cli("run", *words.split())
    assert done.returncode == 2
    assert cause in done.stderr


def test_durations():
    assert [DURATION(text) for text in ("30", "1.5s", "500ms", "5m", "2h", ".5")] == [30, 1.5, 0.5, 300, 7200, 0.5]


def test_run_does_not_import_rich(server):
    command = [sys.executable, "-X", "importtime", "-m", "redlatch", "run", "--grace", "0", "job", "--", "true"]
    imported = {line.split()[-1] for line in subprocess.check_output(command, stderr=subprocess.STDOUT).splitlines()}
    assert b"click" in imported
    assert b"rich" not in imported


def test_interop_runs_under_the_other_librarys_key(cli, locks, server):
    assert cli("run", "--interop", "redisson", "-n", "job", "--", "true").returncode == 0
    server.redis().hset("job", "a-java-client:1", 1)
    assert cli("run", "--interop", "redisson", "-n", "job", "--", "true").returncode == 75
