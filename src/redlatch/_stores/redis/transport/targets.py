"""From what the user passes to `connect` to the servers that it means."""

from .clients import from_client
from .endpoint import Target
from .urls import from_url, split_urls

__all__ = ["Target", "parse_targets"]


def parse_targets(target: object, awaits: bool) -> list[Target]:
    """One target, or several for Redlock."""
    items = split_urls(target) if isinstance(target, str) else target if isinstance(target, list | tuple) else [target]
    if not items:
        raise ValueError("the list of Redis servers is empty")
    targets = [from_url(str(item)) if _is_url(item) else from_client(item, awaits) for item in items]
    if len(targets) > 1:
        if any(each.sentinels or each.seeds for each in targets):
            raise ValueError("Redlock needs independent single servers, not Sentinel or Cluster")
        labels = [each.label for each in targets]
        if twice := next((label for label in labels if labels.count(label) > 1), None):
            raise ValueError(f"Redlock needs independent servers, but {twice} is listed twice")
    return targets


def _is_url(item: object) -> bool:
    # pydantic's URL types, such as RedisDsn, are no strings.
    return isinstance(item, str) or hasattr(type(item), "unicode_string")
