"""`manage.py locked migrate`: run another management command on one host at a time."""

import argparse
import os
import sys
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser, ManagementUtility, call_command

from redlatch import Lease, LockBusy, LockError, LockLost
from redlatch.contrib.django import locks

# The exit statuses of `redlatch run`.
UNAVAILABLE, BUSY, LOST = 69, 75, 76


class Command(BaseCommand):
    help = "Runs another management command on one host at a time. Options for `locked` go before that command."
    requires_system_checks = ()
    _argv: list[str] | None = None

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        # Else an option of the other command could be refused as an ambiguous abbreviation of ours.
        return super().create_parser(prog_name, subcommand, allow_abbrev=False, **kwargs)

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--name", help="The lock's name. Default: manage:<command>.")
        parser.add_argument("--wait", type=float, metavar="SECONDS", help="Default: no limit, or 0 with --skip.")
        parser.add_argument("--skip", action="store_true", help="Succeed without running it if the lock is busy.")
        parser.add_argument("--min-hold", type=float, metavar="SECONDS", help="Keep the lock at least this long.")
        parser.add_argument("--grace", type=float, metavar="SECONDS", help="The longest outage that it survives.")
        parser.add_argument("command", help="The management command to run.")
        parser.add_argument("args", nargs=argparse.REMAINDER, help="Its arguments.")

    def run_from_argv(self, argv: list[str]) -> None:
        self._argv = argv
        super().run_from_argv(argv)

    def handle(self, *args: str, command: str, name: str | None, skip: bool, **options: Any) -> None:
        name = f"manage:{command}" if name is None else name
        started = False

        def run(name: str) -> None:
            nonlocal started
            started = True
            if self._argv is None:
                call_command(command, *args, **{key: options[key] for key in ("stdout", "stderr") if key in options})
            else:
                ManagementUtility([self._argv[0], command, *args]).execute()

        def end_process(lease: Lease) -> None:
            # No exception reaches a command that is inside a database call. Its connections close with the process.
            try:
                self.stderr.write(f"Stopping {command}: the lease on {name!r} was lost")
                sys.stderr.flush()
            finally:
                os._exit(LOST)

        on_lost = None if self._argv is None else end_process
        try:
            given = {key: options[key] for key in ("wait", "min_hold", "grace") if options[key] is not None}
            locks.guarded("{name}", skip=skip, on_lost=on_lost, **given)(run)(name)
        except (LockError, ValueError) as error:
            if started and not isinstance(error, LockLost):
                raise
            raise CommandError(str(error), returncode=_status(error)) from None
        if not started and options["verbosity"]:
            self.stdout.write(f"Skipped {command}: {name!r} is held by someone else")


def _status(error: Exception) -> int:
    if isinstance(error, ValueError):
        return 2
    return LOST if isinstance(error, LockLost) else BUSY if isinstance(error, LockBusy) else UNAVAILABLE
