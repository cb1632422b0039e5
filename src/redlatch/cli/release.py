"""`redlatch release`."""

from dataclasses import replace
from typing import Any

import click

from .. import connect
from .options import deployment_options, interop_option
from .tables import console, status_table


@click.command(short_help="Take a lock away from its holder.")
@click.argument("name")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@click.option("--token", type=int, metavar="TOKEN", help="Release only the grant with this token.")
@interop_option
@deployment_options
def release(name: str, yes: bool, token: int | None, **settings: Any) -> None:
    """Show who holds NAME, ask, and then force its release.

    The holder is told at once, and the next waiter enters at once, so their work can overlap. A dead holder
    needs no help: its lock ends within its ttl.

    The exit status is 1 if nothing was released.
    """
    with connect(**settings) as locks:
        status = locks.status(name)
        if token is not None:
            status = replace(status, holders=tuple(holder for holder in status.holders if holder.token == token))
            if not status.holders:
                raise click.ClickException(f"no holder of {name!r} has the token {token}")
        elif not status.locked and status.kind != "countdown":
            raise click.ClickException(f"nobody holds {name!r}")

        console().print(status_table([status], waiters=0))
        if not yes:
            click.confirm("Release it, although its holder may still be at work?", abort=True)
        # By token, so that whoever has got the lock while the question stood keeps it.
        tokens: list[int | None] = [holder.token for holder in status.holders]
        released = [locks.force_release(name, token=each) for each in tokens or [None]]
        if not any(released):
            raise click.ClickException(f"that holder has let go of {name!r} meanwhile; nothing was released")
        click.echo(f"Released {name!r}.")
