"""Checking a deployment against redlatch's promises. It takes no lock and stores nothing."""

from datetime import timedelta

from .. import Client, LockError, connect
from .._api.wiring import urls_from_environment
from .._core.options import grace_period
from .._stores import default_prefix
from .checks import examine, grants, per_node
from .deployment import Deployment, survey
from .findings import PROMISES, Finding, Report

__all__ = ["PROMISES", "Finding", "Report", "diagnose"]


def diagnose(
    target: object = None,
    *,
    prefix: str | None = None,
    grace: float | timedelta | None = None,
    replicas: int = 0,
    durable: bool | None = None,
) -> Report:
    """Examine every server of a deployment. Pass the values that its clients give to `redlatch.connect`.

    What is wrong with the deployment, an outage included, is a finding and not an exception.
    """
    target = urls_from_environment()[1] if target is None else target
    with connect(target, prefix=prefix, grace=grace, replicas=replicas, durable=durable) as locks:
        deployment = survey(target, default_prefix(prefix, None))
        findings = list(examine(deployment, grace_period(grace), replicas))
        if all(finding.level != "failure" for finding in findings):
            findings += _ask_the_store(locks, deployment)
    return Report(deployment.title, tuple(findings))


def _ask_the_store(locks: Client, deployment: Deployment) -> list[Finding]:
    """The real client has the last word. It runs the checks that come before a grant, and needs the majorities."""
    nodes = [node for node in deployment.primaries if node.spare_name]
    nodes = nodes if deployment.topology == "cluster" else nodes[:1]
    try:
        pauses = {node.label: locks.status(node.spare_name).pause for node in nodes}
    except LockError as error:
        return [Finding("reachable", "failure", f"A client cannot use it: {error}")]
    return list(per_node(nodes, lambda node: [grants(pauses[node.label])]))
