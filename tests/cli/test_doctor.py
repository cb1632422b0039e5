import json
import re
from pathlib import Path

import pytest

import redlatch
from redlatch import testing
from redlatch.diagnostics import checks, diagnose, probe
from redlatch.diagnostics.deployment import Deployment


def trouble(report):
    return {(finding.check, finding.level) for finding in report.findings if finding.level != "ok"} - {
        ("round trip", "warning")  # a busy machine earns it
    }


def text(report):
    return " ".join(f"{finding.detail} {finding.remedy}" for finding in report.findings)


def test_the_command_reports_and_sets_its_status(cli, server):
    healthy = cli("doctor", "--grace", "10")
    assert healthy.returncode == 0
    assert len(re.findall("^holds", healthy.stdout, re.MULTILINE)) == 6
    server.kill()
    down = cli("doctor", "--json")
    assert down.returncode == 1
    assert json.loads(down.stdout)["findings"][0]["check"] == "reachable"


@pytest.mark.parametrize(
    ("deploy", "servers", "warnings"),
    [
        (testing.server, "It answers", set()),
        (testing.sentinel, "All 2", set()),
        (lambda: testing.cluster(replicas=0), "All 3", {("replication", "warning")}),
        (lambda: testing.redlock(nodes=3), "All 3", {("independence", "warning")}),
    ],
)
def test_every_topology_is_examined_without_a_single_write(deploy, servers, warnings):
    with deploy() as deployment:
        report = diagnose(deployment.target)
        assert trouble(report) == warnings
        assert servers in text(report)
        assert all(report.promises.values())
        for node in deployment.primaries():
            with node.redis() as client:
                assert (client.dbsize(), client.info("persistence")["rdb_changes_since_last_save"]) == (0, 0)


def test_it_probes_every_command_that_the_scripts_use():
    scripts = "".join(
        path.read_text() for path in Path(redlatch.__file__).with_name("_stores").glob("redis/lua/**/*.lua")
    )
    used = set(re.findall(r"call\('([A-Z]+)'", scripts))
    assert used - {command[0] for command in probe.COMMANDS} - {"PUBLISH", "SPUBLISH", "PUBSUB"} == {"INFO"}


def test_allkeys_eviction():
    with testing.server("maxmemory 50mb", "maxmemory-policy allkeys-lru") as server:
        refused, accepted = diagnose(server.url), diagnose(server.url, grace=0)
    assert trouble(refused) == {("eviction", "failure")}
    assert set(refused.promises.values()) == {None}
    assert accepted.healthy
    assert (accepted.promises["one holder"], accepted.promises["fenced"]) == (False, True)


@pytest.mark.parametrize(
    ("rules", "level", "remedy", "fair"),
    [
        ("~lock:* &lock:* +@all -@dangerous", "failure", "+info", None),
        ("~lock:* &lock:* +@all -zadd", "failure", "+zadd", None),
        ("~other:* &* +@all", "failure", "~<prefix>*", None),
        ("~lock:* +@all", "warning", "&<prefix>*", False),
        ("~lock:* &lock:* +@all -pubsub", "warning", "+pubsub", True),
    ],
)
def test_a_missing_permission_is_named(rules, level, remedy, fair):
    with testing.server(f"user app on >pw resetchannels {rules}") as server:
        report = diagnose(f"redis://app:pw@{server.address}")
    assert ("permissions", level) in trouble(report)
    assert remedy in text(report)
    assert report.promises["fair"] is fair


def test_a_wrong_password_is_not_shown():
    with testing.server(password="right") as server:
        report = diagnose(f"redis://:hunter2@{server.address}")
    assert trouble(report) == {("reachable", "failure")}
    assert "hunter2" not in repr(report)


@pytest.mark.parametrize("setting", ["maxmemory 1", "min-replicas-to-write 1"])
def test_a_server_that_refuses_writes(setting):
    with testing.server(setting) as server:
        assert trouble(diagnose(server.url)) == {("writes", "failure")}


def test_replication(server):
    assert trouble(diagnose(server.url, replicas=1)) == {("replication", "failure")}
    with testing.server(f"replicaof {server.host} {server.port}") as replica:
        assert f"replica of {server.address}" in text(diagnose(replica.url))


def test_a_quorum_with_servers_down_or_listed_twice():
    with testing.redlock(nodes=3) as quorum:
        twin = f"redis://localhost:{quorum.servers[0].port}"
        assert ("independence", "failure") in trouble(diagnose([*quorum.target[:2], twin]))
        quorum.servers[0].kill()
        assert diagnose(quorum.target).healthy
        quorum.servers[1].kill()
        assert ("reachable", "failure") in trouble(diagnose(quorum.target))


def test_an_unknown_sentinel_service():
    with testing.sentinel() as deployment:
        report = diagnose(deployment.url.replace(f"/{deployment.service}/", "/typo/"))
    assert trouble(report) == {("sentinels", "failure")}


@pytest.mark.parametrize(("skew", "level"), [(0.01, "ok"), (3, "warning"), (-11, "failure")])
def test_clocks_are_compared_with_each_other(skew, level):
    nodes = [probe.Node(f"host{n}:1", True, clock_offset=3600 + offset) for n, offset in enumerate((0, 0, skew))]
    findings = checks.examine(Deployment("redlock", "", nodes), grace=10, replicas=0)
    assert [finding.level for finding in findings if finding.check == "clocks"] == [level]
