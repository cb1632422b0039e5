"""Checking a deployment against redlatch's promises. It takes no lock and stores nothing."""

import os
from datetime import timedelta

from .. import LockError, LockUnavailable, connect
from .checks import examine
from .deployment import survey
from .findings import PROMISES, Finding, Report

__all__ = ["PROMISES", "Finding", "Report", "diagnose"]


def diagnose(
    target: object = None, *, prefix: str = "lock:", grace: float | timedelta = 10, replicas: int = 0
) -> Report:
    """Examine every server of a deployment. Pass the values that its clients give to `redlatch.connect`.

    What is wrong with the deployment, an outage included, is a finding and not an exception.
    """
    if target is None:
        target = os.environ.get("REDLATCH_URL", "").strip() or os.environ.get("REDIS_URL", "").strip()
        if not target:
            raise LockUnavailable("no Redis was named: pass a URL, or set REDLATCH_URL or REDIS_URL")
    with connect(target, prefix=prefix, grace=grace, replicas=replicas) as locks:
        deployment = survey(target, prefix)
        findings = list(examine(deployment, grace.total_seconds() if isinstance(grace, timedelta) else grace, replicas))
        if all(finding.level != "failure" for finding in findings):
            # The real client has the last word, for it needs majorities that no single server shows.
            try:
                locks.status("doctor")
            except LockError as error:
                findings.append(Finding("reachable", "failure", f"A client cannot use it: {error}"))
    return Report(deployment.title, tuple(findings))
