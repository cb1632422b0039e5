import json
import re
from pathlib import Path

import pytest

import redlatch
from redlatch import testing
from redlatch.diagnostics import checks, diagnose, probe
from redlatch.diagnostics.deployment import Deployment
from tests.faults.losses import age, command
from tests.support.imitations import imitate


def trouble(report):
    return {(finding.check, finding.level) for finding in report.findings if finding.level != "ok"} - {
        ("round trip", "warning"),  # a busy machine earns it
        ("grants", "warning"),  # and a new server this
    }


def text(report):
    return " ".join(f"{finding.detail} {finding.remedy}" for finding in report.findings)


def test_the_command_reports_and_sets_its_status(cli, server):
    age(server)
    healthy = cli("doctor", "--grace", "0.5")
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
        age(*deployment.servers, grace=2)
        report = diagnose(deployment.target, grace=1)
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
    optional = {"INFO", "OBJECT", "COMMAND"}
    assert used - {command[0] for command in probe.COMMANDS} - {"PUBLISH", "SPUBLISH", "PUBSUB"} == optional


def test_allkeys_eviction_earns_a_warning():
    with testing.server("maxmemory 50mb", "maxmemory-policy allkeys-lru") as server:
        assert trouble(diagnose(server.url)) == {("eviction", "warning")}


def test_no_grace_breaks_three_promises(server):
    promises = diagnose(server.url, grace=0).promises
    assert [promise for promise, holds in promises.items() if not holds] == ["one holder", "no silent loss", "fenced"]


def test_a_grace_period_is_reported_with_its_reason_and_length(server, cli, locks):
    locks.lock("a").acquire().release()
    server.redis().save()
    server.restart()
    report = diagnose(server.url, grace=600)
    assert re.search(r"Paused for (59\d|600) s more: Redis has restarted", text(report))
    assert report.healthy and report.promises["never stuck"] is False
    assert "Grants are paused for 10m more: Redis has restarted" in cli("status", "--grace", "600").stdout
    assert "paused" in cli("status", "--json", "--grace", "600").stderr
    assert "paused" not in cli("status").stdout


def test_each_shard_of_a_cluster_is_asked(connect):
    with testing.cluster(replicas=0) as cluster:
        age(*cluster.servers, grace=2)
        command(cluster.servers[1], "FLUSHALL")
        [paused] = [each.detail for each in diagnose(cluster.url, grace=1).findings if "Paused" in each.detail]
    assert paused.startswith(f"{cluster.servers[1].address}: ")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (("HSET", "lock:~redlatch:0:state", "#format", 99), "upgrade redlatch"),
        (("SET", "lock:~redlatch:0:index", "text"), "WRONGTYPE"),
        (None, "durable=True"),
    ],
)
def test_no_promise_holds_where_the_store_would_refuse(server, locks, monkeypatch, damage, cause):
    locks.lock("a").acquire().release()
    command(server, *damage) if damage else imitate("no identity", monkeypatch)
    report = diagnose(server.url)
    assert cause in text(report)
    assert not report.healthy and set(report.promises.values()) == {None}


@pytest.mark.parametrize(
    ("rules", "level", "remedy", "fair"),
    [
        ("~lock:* &lock:* +@all -@dangerous", "warning", "+info", True),
        ("~lock:* &lock:* +@all -object", "warning", "+object", True),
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
