"""`locks` and `alocks`: a blocking and an asyncio client, made from `settings.REDLATCH` at first use."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.signals import setting_changed
from django.dispatch import receiver
from django.utils.functional import SimpleLazyObject, empty

from . import _asyncio, _client

__all__ = ["alocks", "locks"]

ClientT = TypeVar("ClientT")

KEYS = ("URL", "PREFIX", "TTL", "GRACE", "REPLICAS", "INTEROP", "DURABLE")


def _from_settings(connect: Callable[..., ClientT]) -> ClientT:
    configured = getattr(settings, "REDLATCH", {})
    if not isinstance(configured, Mapping):
        raise ImproperlyConfigured('settings.REDLATCH must be a dict, such as {"URL": "redis://localhost:6379/0"}')
    for key in configured:
        if key not in KEYS:
            raise ImproperlyConfigured(f"settings.REDLATCH has {key!r}; its keys are {', '.join(KEYS)}")
    options = {key.lower(): value for key, value in configured.items()}
    try:
        return connect(options.pop("url", None), **options)
    except (TypeError, ValueError) as error:
        raise ImproperlyConfigured(f"settings.REDLATCH: {error}") from None


def _lazy(connect: Callable[..., ClientT]) -> ClientT:
    return cast(ClientT, SimpleLazyObject(lambda: _from_settings(connect)))


locks = _lazy(_client.connect)
alocks = _lazy(_asyncio.connect)


@receiver(setting_changed)
def _follow_override_settings(setting: str, **_: Any) -> None:
    if setting == "REDLATCH":
        for client in (locks, alocks):
            cast(Any, client)._wrapped = empty
