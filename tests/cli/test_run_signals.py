"""`redlatch run`: signals reach the job, and no part of the job outlives the lease."""

import os
import signal
import sys

import pytest

from tests.support.proxy import Proxy
from tests.support.waiting import until

# The command notes TERM and returns 0. Its child, whose pid is printed, ignores TERM.
STUBBORN = """trap 'echo TERM; exit 0' TERM; sh -c 'trap "" TERM; echo $$; exec sleep 60' & wait"""
# Not a shell's traps: one that falls due just before `read` blocks is put off until it returns.
NAME_SIGNALS = """
import signal, sys
awaited = [signal.Signals[f"SIG{name}"] for name in sys.argv[1:]]
signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
print("ready")
for _ in awaited:
    print(signal.sigwait(awaited).name)
sys.stdin.read()
"""


def start_stubborn(start, *options):
    job = start("run", *options, "job", "--", "sh", "-c", STUBBORN)
    return job, int(job.stdout.readline())


def test_each_signal_reaches_the_whole_group(start, locks):
    names = ["HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "WINCH", "CONT"]
    script = f'trap : {" ".join(names)}; "$@"; exit 4'
    job = start("run", "job", "--", "sh", "-c", script, "sh", sys.executable, "-uc", NAME_SIGNALS, *names)
    assert job.stdout.readline() == "ready\n"
    for name in names:
        job.send_signal(signal.Signals[f"SIG{name}"])
        assert job.stdout.readline() == f"SIG{name}\n"
    assert locks.status("job").locked
    job.communicate()
    assert job.returncode == 4


def test_death_by_a_signal_is_128_plus_its_number(start, locks):
    job = start("run", "job", "--", "sh", "-c", "echo; exec sleep 60")
    job.stdout.readline()
    job.terminate()
    assert job.wait() == 128 + signal.SIGTERM
    assert not locks.status("job").locked


def test_renewal_goes_on_while_the_job_winds_down(start, locks):
    job = start("run", "--ttl", "3", "job", "--", "sh", "-c", "trap '' TERM; echo; read _")
    job.stdout.readline()
    job.terminate()
    until(lambda: locks.status("job").holders[0].age > 3.2)
    assert job.communicate("\n") == ("", "")
    assert job.returncode == 0


def test_what_nohup_ignores_stays_ignored(start, server):
    job = start("run", "job", "--", "sh", "-c", "kill -HUP $PPID $$; echo alive", under=["nohup"])
    assert job.communicate() == ("alive\n", "")
    assert job.returncode == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_wait(start, locks, number):
    with locks.lock("job"):
        job = start("run", "job", "--", "echo", "ran")
        until(lambda: locks.status("job").waiters, 30)
        job.send_signal(number)
        assert job.communicate() == ("", "")
        assert job.returncode == 128 + number
        assert not locks.status("job").waiters


def test_cut_off_from_redis_the_whole_group_is_dead_before_a_rival_enters(start, server, locks, state):
    with Proxy(server) as proxy:
        job, grandchild = start_stubborn(start, "--url", proxy.url, "--ttl", "3")
        proxy.blackhole()
        with locks.lock("job", wait=30):
            assert state(grandchild) is None
        out, err = job.communicate()
    assert (job.returncode, out) == (76, "TERM\n")
    assert "renewed" in err or "confirm" in err


def test_a_forced_release_ends_the_job_though_it_returns_0(start, locks, state):
    job, grandchild = start_stubborn(start, "--ttl", "10m")
    locks.force_release("job")
    out, err = job.communicate(timeout=30)
    assert (job.returncode, out, state(grandchild)) == (76, "TERM\n", None)
    assert "was lost" in err


def test_max_hold_ends_the_job_before_a_rival_enters(start, locks, state):
    job, grandchild = start_stubborn(start, "--max-hold", "3")
    with locks.lock("job", wait=20):
        assert state(grandchild) is None
    out, err = job.communicate()
    assert (job.returncode, out) == (76, "TERM\n")
    assert "max-hold" in err or "max_hold" in err


def test_a_killed_wrapper_takes_the_whole_group_with_it(start, server, state):
    job, grandchild = start_stubborn(start, "--ttl", "10m")
    os.killpg(job.pid, signal.SIGKILL)
    until(lambda: state(grandchild) is None)


def test_a_stopped_wrappers_job_is_dead_before_a_rival_enters(start, locks, state):
    job, grandchild = start_stubborn(start, "--ttl", "3")
    job.send_signal(signal.SIGSTOP)
    with locks.lock("job", wait=30):
        assert state(grandchild) is None
    job.send_signal(signal.SIGCONT)
    assert job.wait() == 76


def test_leftovers_may_finish_under_the_lock_and_are_then_ended(start, locks, state):
    job = start("run", "job", "--", "sh", "-c", "(sleep 0.1; echo late) & sleep 60 & echo $!; exit 5")
    leftover = int(job.stdout.readline())
    with locks.lock("job", wait=20):
        assert state(leftover) is None
    assert (job.wait(), job.stdout.read()) == (5, "late\n")
    assert "left running" in job.stderr.read()


def test_it_survives_a_restart_of_redis(start, server, locks):
    job = start("run", "--grace", "4", "job", "--", "sh", "-c", "echo $REDLATCH_TOKEN; read _")
    token = int(job.stdout.readline())
    server.restart()
    assert until(lambda: locks.status("job").holders)[0].token == token
    assert job.communicate("\n") == ("", "")
    assert job.returncode == 0


@pytest.mark.extended
@pytest.mark.skipif(sys.platform != "linux", reason="needs a PID namespace")
def test_as_pid_1_it_reaps_orphans_and_passes_on_term(start, server):
    namespace = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--kill-child"]
    script = "orphan=$(sh -c 'true & echo $!'); while kill -0 $orphan 2>&-; do sleep 0.01; done; echo $PPID; sleep 60"
    job = start("run", "job", "--", "sh", "-c", script, under=namespace)
    assert job.stdout.readline() == "1\n"
    with open(f"/proc/{job.pid}/task/{job.pid}/children") as children:
        os.kill(int(children.read()), signal.SIGTERM)
    assert job.wait() == 128 + signal.SIGTERM
