"""The `redlatch` command. Each subcommand is a module, imported only when it is used."""

import importlib
from typing import Any

import click

from .. import LockError, LockLost, LockUnavailable
from .reporting import LOST, REFUSED, UNAVAILABLE, complain

COMMANDS = ["run", "status", "release", "doctor", "demo"]


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(importlib.import_module(f"{__name__}.{cmd_name}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ValueError as error:
            raise click.UsageError(str(error)) from None
        except LockError as error:
            complain(str(error))
            ctx.exit(
                UNAVAILABLE if isinstance(error, LockUnavailable) else LOST if isinstance(error, LockLost) else REFUSED
            )
        except KeyboardInterrupt:
            ctx.exit(130)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="redlatch", message="redlatch %(version)s")
def main() -> None:
    """Locks that hosts share through Redis or Valkey.

    Commands find Redis through --url, REDLATCH_URL or REDIS_URL. Durations read as 30, 1.5s, 500ms, 5m or 2h.
    """
