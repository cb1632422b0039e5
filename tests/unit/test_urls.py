"""The forms of a URL, the environment, and keeping passwords out of sight.

A client whose URL names no server of the test's own is never used: `connect` does no I/O.
"""

import logging
import traceback
from urllib.parse import quote

import pydantic
import pytest
import redis

import redlatch
from redlatch import testing
from redlatch._stores.redis.transport.targets import parse_targets
from tests.support.waiting import logged

SECRET = "s3cr3t"


def settings(url):
    [target] = parse_targets(url, awaits=False)
    return target.endpoint


def works(client):
    with client.lock("a", wait=0) as lease:
        return lease.valid


@pytest.mark.parametrize(
    ("url", "label", "db", "tls"),
    [
        ("redis://db.invalid", "db.invalid:6379", 0, False),
        ("redis://db.invalid:7000/", "db.invalid:7000", 0, False),
        ("  REDIS://db.invalid/3\n", "db.invalid:6379", 3, False),
        ("redis://db.invalid?db=4&socket_timeout=1&decode_responses=True&protocol=3", "db.invalid:6379", 4, False),
        ("redis://[::1]:7000/1", "[::1]:7000", 1, False),
        ("rediss://db.invalid?ssl_cert_reqs=required", "db.invalid:6379", 0, True),
        ("valkey://db.invalid/2", "db.invalid:6379", 2, False),
        ("valkeys://db.invalid", "db.invalid:6379", 0, True),
        ("unix:///nowhere/redis.sock?db=5", "/nowhere/redis.sock", 5, False),
        ("db.invalid:7000", "db.invalid:7000", 0, False),
        ("redis:7000/2", "redis:7000", 2, False),
        ("[::1]:7000", "[::1]:7000", 0, False),
        ('"redis://db.invalid/1"\r\n', "db.invalid:6379", 1, False),
        ("\ufeff ' db.invalid:7000 '  # production", "db.invalid:7000", 0, False),
        ("rediss://db.invalid/1?ssl_cert_reqs=CERT_REQUIRED", "db.invalid:6379", 1, True),
        ("redis+socket:///nowhere/redis.sock?virtual_host=6", "/nowhere/redis.sock", 6, False),
        (pydantic.RedisDsn("rediss://db.invalid/7"), "db.invalid:6379", 7, True),
    ],
)
def test_single_servers(url, label, db, tls):
    endpoint = settings(url)
    assert (endpoint.label, endpoint.db, endpoint.connection_class is redis.SSLConnection) == (label, db, tls)
    assert label in repr(redlatch.connect(url))


def test_sentinels_have_their_own_default_port_and_credentials():
    url = "redis+sentinel://app:one@a.invalid,b.invalid:7000/my%20service/2?sentinel_password=two"
    [target] = parse_targets(url, awaits=False)
    assert (target.service, target.endpoint.db) == ("my service", 2)
    assert (target.endpoint.options["username"], target.endpoint.options["password"]) == ("app", "one")
    assert [(each.label, each.db, each.options["username"], each.options["password"]) for each in target.sentinels] == [
        ("a.invalid:26379", 0, None, "two"),
        ("b.invalid:7000", 0, None, "two"),
    ]


@pytest.mark.parametrize(
    "url",
    [
        "sentinel://:one@a.invalid/2;sentinel://:one@b.invalid:7000/2?master_name=orders",
        "sentinel://:one@a.invalid?service_name=orders; sentinel://b.invalid:7000/2",
        "'sentinel://a.invalid;sentinel://:one@b.invalid:7000/orders/2'",
    ],
)
def test_sentinels_as_celery_lists_them(url):
    assert parse_targets(url, False) == parse_targets("redis+sentinel://:one@a.invalid,b.invalid:7000/orders/2", False)


def each_quoted(urls):
    return " ".join(f'"{url}"' for url in urls)


@pytest.mark.parametrize("join", [list, tuple, " ".join, ",".join, ", ".join, "\n".join, each_quoted])
def test_several_urls_mean_redlock(join):
    targets = parse_targets(join([f"redis://{host}.invalid" for host in "abc"]), awaits=False)
    assert [target.label for target in targets] == [f"{host}.invalid:6379" for host in "abc"]


@pytest.mark.parametrize(
    "password", ["p@ss", "a/b", "a#b", "a?b", "a:b", "a b", "a,b", "100%", "[a]", "a+b=", "żółć", "a;b", "a'", '"a"']
)
def test_a_password_may_be_pasted_as_it_is_or_escaped(password):
    for written in (password, quote(password, safe="")):
        endpoint = settings(f"redis://user:{written}@db.invalid:7000/1")
        assert (endpoint.options["password"], endpoint.label, endpoint.db) == (password, "db.invalid:7000", 1)


def shown(error):
    """What a traceback would print of the error and its causes, less the lines of source."""
    return "".join(line for line in traceback.format_exception(error) if not line.startswith("  File"))


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("", "starts with redis://"),
        (SECRET, "or is host:port"),
        (f"REDIS_URL=redis://:{SECRET}@db.invalid:6379", "starts with redis://"),
        (f"http://:{SECRET}@db.invalid", "not http://"),
        (f"redis+cluster://:{SECRET}@db.invalid", r"not redis\+cluster://"),
        (f"redis://:a {SECRET}://b@db.invalid", "bad host"),
        (f"redis://:{SECRET}@", "bad host"),
        (f"redis://user:{SECRET}", "bad host or port .'user...'"),
        (f"redis://db.invalid:6379:{SECRET}", "bad host or port .'db.invalid...'"),
        (f"redis://db.invalid password={SECRET}", "bad host or port .'db.invalid...'"),
        (f"db.invalid:6380,password={SECRET},ssl=True", "bad host or port .'db.invalid...'"),
        (f"redis://:{SECRET}@db.invalid:99999", "bad host or port .'db.invalid:99999'"),
        (f"redis://:{SECRET}@db.invalid/cache", "not a database number .'cache'"),
        (f"redis://db.invalid/0&password={SECRET}", "not a database number .'0...'"),
        (f"redis://:x?{SECRET[0]}={SECRET}@db.invalid", "percent-encode"),
        (f"redis://db.invalid:6379 # ask {SECRET}@example.invalid", "remove the comment"),
        (f"redis://db.invalid?password=a#{SECRET}", "%23"),
        (f"redis://db.invalid?db={SECRET}", "bad value for an option .'db'"),
        ("redis://db.invalid?db=-1", "bad value for an option .'db'"),
        ("redis://db.invalid?db=1&virtual_host=2", "two values for one option .'virtual_host'"),
        (f"redis://db.invalid?pasword={SECRET}", "unknown option .'pasword'"),
        (f"redis://:{SECRET}@db.invalid?ssl_cert_reqs=none", "need rediss://"),
        (f"rediss://db.invalid?ssl_cert_reqs={SECRET}", "required, optional or none"),
        ("unix://run/redis.sock", "bad socket path .'run'"),
        (f"unix:///:{SECRET}@/run/redis.sock", "bad socket path"),
        (f"redis://:{SECRET}@a.invalid;redis://:{SECRET}@b.invalid", "joined by ';' are ambiguous"),
        (f"redis://:{SECRET}@a.invalid:6379,b.invalid:6379", "several hosts, which is ambiguous .'a.invalid:6379...'"),
        ("a.invalid:6379,b.invalid:6379", "several hosts"),
        (f"redis+sentinel://:{SECRET}@db.invalid", "names its service"),
        (f"sentinel://:{SECRET}@a.invalid/0;sentinel://:{SECRET}@b.invalid/0", "names its service"),
        ("sentinel://a.invalid/one?master_name=two", "two names for its Sentinel service"),
        (f"sentinel://:{SECRET}@a.invalid;sentinel://:other@b.invalid/service", "differ in their login"),
        (f"redis://:{SECRET}@a.invalid/0 redis://b.invalid redis://a.invalid/1", "a.invalid:6379 is listed twice"),
        (f"redis://a.invalid redis+sentinel://:{SECRET}@b.invalid/service", "independent single servers"),
    ],
)
def test_a_bad_url_is_refused_at_once_without_being_quoted(url, cause):
    for face in (redlatch, redlatch.asyncio):
        with pytest.raises(ValueError, match=cause) as caught:
            face.connect(url)
        assert SECRET not in shown(caught.value)


def test_no_slip_of_the_finger_shows_the_password():
    """Each character around the password is dropped, doubled or replaced. Errors and server names must stay clean."""
    forms = [
        "redis://app:{}@db.invalid:6379/0",
        "rediss://db.invalid:6379/0?password={}&ssl_cert_reqs=none",
        "unix://:{}@/run/redis.sock?db=1",
        "sentinel://:{}@a.invalid:1;sentinel://:{}@b.invalid:2/service?sentinel_password={}",
    ]
    for form in forms:
        for at in (at for at, char in enumerate(form) if char not in "{}"):
            for slip in ["", form[at] * 2, *" :/?#&@;,="]:
                url = (form[:at] + slip + form[at + 1 :]).replace("{}", SECRET)
                try:
                    targets = parse_targets(url, awaits=False)
                    seen = str([(each.label, [node.label for node in each.sentinels]) for each in targets])
                except ValueError as error:
                    seen = shown(error)
                assert SECRET not in seen, url


def test_the_environment_is_read_at_first_use_and_our_variable_wins(server, connect, monkeypatch):
    client = connect(None)
    with pytest.raises(redlatch.LockUnavailable, match="REDLATCH_URL or REDIS_URL"):
        works(client)
    monkeypatch.setenv("REDIS_URL", server.url)
    assert works(client)

    monkeypatch.setenv("REDLATCH_URL", f"http://:{SECRET}@db.invalid")
    with pytest.raises(ValueError, match="REDLATCH_URL") as caught:
        works(connect(None))
    assert SECRET not in shown(caught.value)


def test_the_environment_sets_the_default_grace(server, connect, monkeypatch):
    monkeypatch.setenv("REDLATCH_GRACE", "0")
    assert works(connect(server.url, grace=None))
    with pytest.raises(redlatch.LockRecovering):
        works(connect(server.url, grace=300, prefix="other:"))


def test_databases_do_not_block_each_other(server, connect):
    with connect(f"redis://{server.address}/1").lock("a"):
        assert works(connect(f"valkey://{server.address}/2"))
        assert connect(f"redis://{server.address}?db=1").lock("a").locked()


def test_one_server_under_two_addresses_is_no_quorum(connect):
    with testing.server() as twice, testing.server() as other:
        client = connect([twice.url, f"redis://[::ffff:{twice.host}]:{twice.port}", other.url])
        other.kill()
        with pytest.raises(ValueError, match="are the same server"):
            works(client)


@pytest.mark.parametrize("config", [[f"requirepass not-{len(SECRET)}"], [], ['rename-command AUTH ""']])
def test_a_refused_login_says_so_without_the_password(connect, caplog, config):
    caplog.set_level(logging.DEBUG)
    with testing.server(*config) as server:
        for target in (f"redis://:{SECRET}@{server.address}", server.redis(password=SECRET)):
            with pytest.raises(redlatch.LockUnavailable, match=f"{server.address} refused the login") as caught:
                works(connect(target))
            assert SECRET not in shown(caught.value) + caplog.text


def test_no_password_shows_in_a_repr_an_outage_or_its_log(connect, caplog):
    caplog.set_level(logging.DEBUG)
    with testing.server(password=f"{SECRET}@/#?") as server:
        client = connect(f"redis://:{server.password}@{server.address}", ttl=30)
        lease = client.lock("a").acquire()
        things = [client, lease, client.lock("a"), client.leader("a"), client.countdown("b", 1), client.status("a")]
        things += [connect(server.redis()), parse_targets(server.url, awaits=False)]
        server.kill()
        lease.release()
        with pytest.raises(redlatch.LockUnavailable, match=server.address) as caught:
            works(client)
    assert server.address in logged(caplog)
    assert SECRET not in repr(things) + shown(caught.value) + caplog.text
