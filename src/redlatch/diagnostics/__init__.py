"""Checking a deployment against redlatch's promises. It takes no lock and stores nothing."""

from datetime import timedelta

from .. import LockError, connect
from .._api.wiring import urls_from_environment
from .._core.options import grace_period
from .._stores.redis.choice import choose_prefix
from .checks import examine
from .deployment import survey
from .findings import PROMISES, Finding, Report

__all__ = ["PROMISES", "Finding", "Report", "diagnose"]


def diagnose(
    target: object = None, *, prefix: str | None = None, grace: float | timedelta | None = None, replicas: int = 0
) -> Report:
    """Examine every server of a deployment. Pass the values that its clients give to `redlatch.connect`.

    What is wrong with the deployment, an outage included, is a finding and not an exception.
    """
    target = urls_from_environment()[1] if target is None else target
    with connect(target, prefix=prefix, grace=grace, replicas=replicas) as locks:
        deployment = survey(target, choose_prefix(prefix, None))
        findings = list(examine(deployment, grace_period(grace), replicas))
        if all(finding.level != "failure" for finding in findings):
            # The real client has the last word, for it needs majorities that no single server shows.
            try:
                locks.status("doctor")
            except LockError as error:
                findings.append(Finding("reachable", "failure", f"A client cannot use it: {error}"))
    return Report(deployment.title, tuple(findings))
