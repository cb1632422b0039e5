"""The options that the commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from .._core.options import read_duration

F = TypeVar("F", bound=Callable[..., Any])


class Duration(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if (seconds := read_duration(str(value))) is None:
            self.fail(f"{value!r} is not a duration such as 30, 1.5s, 500ms or 5m", param, ctx)
        return seconds


DURATION = Duration()


def url_option(text: str) -> Callable[[F], F]:
    return click.option(
        "--url", "target", multiple=True, metavar="URL", callback=lambda _, __, urls: " ".join(urls) or None, help=text
    )


prefix_option = click.option("--prefix", help="The start of every key and channel.  [default: lock:]")
interop_option = click.option(
    "--interop", type=click.Choice(["python-redis-lock", "redisson"]), help="Share locks with that library."
)
replicas_option = click.option(
    "--replicas", type=int, default=0, metavar="N", help="Count a grant only once N replicas have it."
)


def deployment_options(command: F) -> F:
    """Adds `target`, `prefix` and `grace`, as `redlatch.connect` takes them."""
    command = click.option(
        "--grace",
        type=DURATION,
        default="10s",
        envvar="REDLATCH_GRACE",
        help="How long to wait for earlier holders after Redis may have lost its state. "
        "All users of a name need the same.  [default: REDLATCH_GRACE, or 10s]",
    )(command)
    with_url: Callable[[F], F] = url_option(
        "Where Redis is; repeat it for Redlock. The default, REDLATCH_URL or REDIS_URL, keeps passwords out of ps."
    )
    return with_url(prefix_option(command))
