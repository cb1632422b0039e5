"""The options that the commands share."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import click

from .._api.wiring import urls_from_environment
from .._core.options import read_duration
from .._stores import memory_name
from ..errors import LockUnavailable

F = TypeVar("F", bound=Callable[..., Any])


class Duration(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if (seconds := read_duration(str(value))) is None:
            self.fail(f"{value!r} is not a duration such as 30, 1.5s, 500ms or 5m", param, ctx)
        return seconds


DURATION = Duration()


def url_option(text: str, reads_environment: bool = False) -> Callable[[F], F]:
    def target(ctx: click.Context, param: click.Parameter, urls: tuple[str, ...]) -> str | None:
        given = named = " ".join(urls) or None
        if given is None and reads_environment:
            with suppress(LockUnavailable):
                named = urls_from_environment()[1]
        if memory_name(named) is not None:
            raise click.UsageError("memory:// exists only inside one process, so no command can share it: name a Redis")
        return given

    return click.option("--url", "target", multiple=True, metavar="URL", callback=target, help=text)


prefix_option = click.option("--prefix", help="The start of every key and channel.  [default: lock:]")
interop_option = click.option(
    "--interop", type=click.Choice(["python-redis-lock", "redisson"]), help="Share locks with that library."
)
replicas_option = click.option(
    "--replicas", type=int, default=0, metavar="N", help="Count a grant only once N replicas have it."
)


def deployment_options(command: F) -> F:
    """Adds `target`, `prefix`, `grace` and `durable`, as `redlatch.connect` takes them."""
    command = click.option(
        "--durable/--no-durable",
        default=None,
        help="The server never comes back with older data, so a restart needs no pause.  [default: REDLATCH_DURABLE]",
    )(command)
    command = click.option(
        "--grace",
        type=DURATION,
        default="10s",
        envvar="REDLATCH_GRACE",
        help="How long to wait for earlier holders after Redis may have lost its state. "
        "All users of a name need the same.  [default: REDLATCH_GRACE, or 10s]",
    )(command)
    with_url: Callable[[F], F] = url_option(
        "Where Redis is; repeat it for Redlock. The default, REDLATCH_URL or REDIS_URL, keeps passwords out of ps.",
        reads_environment=True,
    )
    return with_url(prefix_option(command))
