"""`redlatch run`: take the lock, and have the job supervised under it."""

import gc
import logging
import math
import os
import sys
import time
from contextlib import closing
from typing import Any

import click

from .. import Client, Lease, Lock, LockRecovering, LockUnavailable, connect
from .._port import Failure
from .options import DURATION, deployment_options, interop_option, replicas_option
from .reporting import BUSY, CANNOT_EXECUTE, NOT_FOUND, SIGNALLED, complain

# `redlatch --help` imports this module on any system.
if POSIX := hasattr(os, "killpg"):
    from .job import Job
    from .signals import Interrupted, Signals
    from .supervisor import Supervisor


@click.command(context_settings={"allow_interspersed_args": False}, short_help="Run a command while holding a lock.")
@click.option("-n", "--nonblock", is_flag=True, help="Give up at once if the lock is busy.")
@click.option("-w", "--wait", "--timeout", type=DURATION, help="Give up after this long.  [default: never]")
@click.option(
    "-E",
    "--conflict-exit-code",
    "busy_status",
    type=click.IntRange(0, 255),
    default=BUSY,
    metavar="N",
    help="Exit with N when giving up.",
)
@click.option("-s", "--shared", is_flag=True, help="Run beside other shared jobs only.")
@click.option("--limit", type=int, metavar="N", help="Let up to N jobs run at once.")
@click.option("--ttl", type=DURATION, default="30s", show_default=True, help="How long a dead host blocks others.")
@click.option("--min-hold", type=DURATION, help="Keep the name taken at least this long.")
@click.option("--max-hold", type=DURATION, help="End the job within this time.")
@replicas_option
@interop_option
@deployment_options
@click.argument("name")
@click.argument("command", nargs=-1, type=click.UNPROCESSED, metavar="-- COMMAND...")
def run(
    name: str,
    command: tuple[str, ...],
    nonblock: bool,
    wait: float | None,
    busy_status: int,
    shared: bool,
    limit: int | None,
    min_hold: float | None,
    max_hold: float | None,
    **settings: Any,
) -> None:
    """Run COMMAND while holding the lock NAME, like flock across hosts.

    COMMAND runs without a shell, and gets REDLATCH_NAME and REDLATCH_TOKEN. If the lock cannot be renewed, its
    whole process group gets TERM and then KILL before anyone else can start.

    \b
    The exit status is COMMAND's, or:
       69  Redis is unavailable     126  COMMAND cannot be executed
       75  the lock is busy         127  COMMAND was not found
       76  the lock was lost      128+N  signal N ended it
    """
    if not POSIX:
        raise click.UsageError("`redlatch run` needs a POSIX system, such as Linux, macOS or WSL")
    command = _without_separator(command)
    if nonblock and wait:
        raise click.UsageError("-n and -w contradict each other")
    if shared and limit is not None:
        raise click.UsageError("-s and --limit contradict each other")
    window = min(settings["ttl"], settings["grace"] or math.inf, max_hold or math.inf)

    try:
        signals = Signals()
        with connect(**settings) as locks, closing(Job()) as job:
            supervisor = Supervisor(job, signals, window, max_hold)
            options = {"min_hold": min_hold, "max_hold": max_hold, "on_lost": lambda _: signals.wake()}
            lease = _acquire(_lock(locks, name, shared, limit, options), 0 if nonblock else wait)
            signals.start_queueing()
            status = busy_status if lease is None else _run_under(lease, supervisor, command)
    except Interrupted as interrupted:
        status = SIGNALLED + interrupted.number
    gc.freeze()  # spares the exit a collection of everything that was imported
    sys.exit(status)


def _without_separator(command: tuple[str, ...]) -> tuple[str, ...]:
    if command[:1] == ("--",):
        command = command[1:]
    elif command[:1] == ("-c",):
        raise click.UsageError("there is no -c; for a shell, use: redlatch run NAME -- sh -c '...'")
    elif command and command[0].startswith("-"):
        raise click.UsageError("options go before NAME, as in: redlatch run -n NAME -- COMMAND")
    if not command or not command[0]:
        raise click.UsageError("name a command, as in: redlatch run NAME -- COMMAND")
    return command


def _lock(locks: Client, name: str, shared: bool, limit: int | None, options: Any) -> Lock:
    if limit is not None:
        return locks.semaphore(name, limit, **options)
    return locks.rwlock(name, **options).read if shared else locks.lock(name, **options)


def _acquire(lock: Lock, wait: float | None) -> Lease | None:
    # A person is told of a grace period. Under cron, any output would become mail.
    watched = os.isatty(2)
    logging.basicConfig(format="redlatch: %(message)s", level=logging.WARNING if watched else logging.ERROR)
    try:
        while True:
            try:
                return lock.acquire(timeout=wait)
            except LockRecovering as recovering:
                if watched:
                    complain(str(recovering))
                # Not in the queue, where every host's `-n` job would get a turn.
                time.sleep(recovering.remaining)
            except LockUnavailable as outage:
                if wait is not None or Failure.of(outage).lasting:
                    raise
                complain(f"waiting until Redis is back: {outage}")
                logging.getLogger().setLevel(logging.ERROR)
                wait = -1
    finally:
        logging.getLogger().setLevel(logging.ERROR)


def _run_under(lease: Lease, supervisor: "Supervisor", command: tuple[str, ...]) -> int:
    try:
        supervisor.start(lease, command)
    except OSError as error:
        complain(f"cannot run {command[0]!r}: {error.strerror}")
        return NOT_FOUND if isinstance(error, FileNotFoundError) else CANNOT_EXECUTE
    status = supervisor.wait()
    lease.release()
    return status
