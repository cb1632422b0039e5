"""Reading URLs as people have them. redis-py parses what is left once they are in its own form.

A mistyped URL can have its password anywhere. So an error quotes one word of it at most, and never an option's value.
"""

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode

import redis
from redis.connection import AbstractConnection, parse_url

from .endpoint import Target
from .settings import KEPT, endpoint_from

SERVER_SCHEMES = {"redis": "redis", "rediss": "rediss", "valkey": "redis", "valkeys": "rediss"}
SOCKET_SCHEMES = dict.fromkeys(["unix", "socket", "redis+socket", "valkey+socket"], "unix")
SENTINEL_SCHEMES = {"sentinel": "redis"} | {f"{ours}+sentinel": plain for ours, plain in SERVER_SCHEMES.items()}
SCHEMES = SERVER_SCHEMES | SOCKET_SCHEMES | SENTINEL_SCHEMES
SENTINEL_PORT = 26379
# Celery's names, and redis-py's.
SYNONYMS = {"virtual_host": "db", "master_name": "service_name"}
# These tune a redis-py client, and are accepted so that one URL can serve both.
IGNORED = re.compile(
    r"socket_\w+|retry_on_\w+|encoding\w*|decode_responses|protocol|health_check_interval|max_connections|timeout"
)

QUOTED = re.compile(r"""(["'])(.*)\1""", re.DOTALL)
COMMENT = re.compile(r"\s#[^@]*$")
NEXT_URL = r"(?=[\w+]+://)"
# People paste passwords as they are, so the login reaches to the last @ that comes before an option.
LOGIN = re.compile(r"((?:(?![?&][a-z_]+=).)*)@(.*)", re.DOTALL)
ADDRESS = re.compile(r"(\[[\w:.%]+\]|[\w.%-]+)(?::([0-9]{0,5}))?")
FORM = "the form is redis://user:password@host:6379/0"


@dataclass
class Parts:
    """One URL, cut up but not yet checked."""

    scheme: str
    login: str  # percent-encoded
    hosts: str
    path: str
    query: dict[str, str]
    quotable: bool  # false if the password may run on into the other parts
    past_password: bool  # it came before an @, so what follows the host's colon is a port

    def error(self, problem: str, part: str, advice: str = FORM) -> ValueError:
        if not self.quotable:
            return ValueError(f"the Redis URL has {problem}; if its password contains ? or &, percent-encode it")
        word = re.split(r"[^\w.:\[\]-]" if self.past_password else r"[^\w.\[\]-]", part)[0]
        word = ":".join(word.split(":")[:2])
        shown = f" ({word + '...' * (word != part)!r})" if word else ""
        return ValueError(f"the Redis URL has {problem}{shown}; {advice}")


def split_urls(text: str) -> list[str]:
    """Redlock's URLs may come in one string."""
    return re.split(r"""(?:"[\s,]+"|'[\s,]+'|[\s,]+)""" + NEXT_URL, _unwrapped(text))


def from_url(url: str) -> Target:
    first, *others = members = [_cut(each) for each in re.split(r";" + NEXT_URL, _unwrapped(url))]
    if all(member.scheme in SENTINEL_SCHEMES for member in members):
        return _sentinel_target(members)
    if others:
        raise ValueError(
            "Redis URLs joined by ';' are ambiguous, and a client that fell back to another server would not see the "
            "first one's locks. Name one server, separate Redlock's with commas, or give Sentinels as sentinel://"
        )
    if first.scheme in SOCKET_SCHEMES:
        _check_socket(first)
        return Target(endpoint_from(*_options(first, first.path)))
    return Target(endpoint_from(*_options(first, _address(first, first.hosts) + _database(first, first.path))))


def _unwrapped(text: str) -> str:
    """Without what an env file leaves around a value: white space, a comment and quotes."""
    text = text.strip().lstrip("\ufeff")
    text = COMMENT.sub("", text).strip()
    while quoted := QUOTED.fullmatch(text):
        text = quoted[2].strip()
    return re.sub(r";\s+" + NEXT_URL, ";", text)


def _cut(url: str) -> Parts:
    start = re.match(r"([\w+]+)://", url)
    scheme, rest = (start[1].lower(), url[start.end() :]) if start else ("redis", url)
    login = ""
    if not rest.startswith("/") and (found := LOGIN.fullmatch(rest)):
        if re.search(r"\s#", found[1]):
            raise ValueError("the Redis URL has ' #' before an '@': remove the comment, or percent-encode the password")
        login, rest = quote(found[1], safe="%:"), found[2]
    if scheme not in SCHEMES or not (start or (re.match(r"[^/?]+:\d", rest) and "://" not in url)):
        # After a password with a space or a comma in it, what looks like a scheme could be more of the password.
        known = start and re.fullmatch(r"(?:redis|valkey|http|tcp|tls|amqp|postgres|memory)[a-z+]*", scheme)
        raise ValueError(
            "a Redis URL starts with redis://, rediss://, valkey://, valkeys://, unix://, "
            "redis+socket://, redis+sentinel:// or sentinel://, or is host:port"
            + (f", not {scheme}://" if known else "")
        )
    location, _, query = rest.partition("?")
    hosts, slash, path = location.partition("/")
    quotable = "@" not in rest and "%3Fpassword" not in login
    parts = Parts(scheme, login, hosts, slash + path, {}, quotable, past_password=":" in login)
    if "#" in rest:
        raise parts.error("a '#' after its host", "", "in an option's value, write it as %23")
    for name, value in parse_qsl(query):
        if parts.query.setdefault(SYNONYMS.get(name, name), value) != value:
            raise parts.error("two values for one option", name, "keep one")
    return parts


def _address(parts: Parts, address: str, default_port: int = 6379) -> str:
    if re.match(r"[^,;]+[,;]\s*[\w.\[\]:-]+($|[,;])", address):
        advice = "name one node of a Cluster, give Redlock whole URLs, or give Sentinels as redis+sentinel://"
        raise parts.error("several hosts, which is ambiguous", address, advice)
    found = ADDRESS.fullmatch(address)
    if not found or not 0 < (port := int(found[2] or default_port)) < 2**16:
        raise parts.error("a bad host or port", address)
    return f"{found[1]}:{port}"


def _database(parts: Parts, path: str) -> str:
    if not re.fullmatch(r"/?[0-9]*/?", path):
        raise parts.error("a path that is not a database number", path[1:])
    return path


def _check_socket(parts: Parts) -> None:
    # Errors name a server by its path, which therefore must not have a misplaced password in it.
    if parts.hosts not in ("", "localhost") or not parts.path or re.search(r":.*@|@/|password", parts.path):
        raise parts.error("a bad socket path", parts.hosts, "the form is unix://:password@/run/redis.sock?db=0")


def _options(parts: Parts, location: str) -> tuple[type[AbstractConnection], dict[str, Any]]:
    scheme = SCHEMES[parts.scheme]
    try:
        options = _parse(f"{scheme}://{parts.login}@{location}")
    except ValueError:
        raise parts.error("a bad host or port", parts.hosts) from None
    connection_class = options.pop("connection_class", redis.Connection)
    for name, value in parts.query.items():
        if name.startswith("ssl") and scheme != "rediss":
            raise parts.error("a TLS option", name, "TLS and ssl_* need rediss://")
        if name not in KEPT[connection_class] and not IGNORED.fullmatch(name):
            raise parts.error("an unknown option", name, "it takes the options of redis-py's URLs")
        # As in redis-py, ?db= overrides the path, and all else gives way to what comes before the '?'.
        if name == "db" or name not in options:
            options[name] = _option_value(parts, name, value)
    if options.get("ssl_cert_reqs") == "none":
        options["ssl_check_hostname"] = False
    return connection_class, options


def _parse(url: str) -> dict[str, Any]:
    return dict(parse_url(url))  # type: ignore[no-untyped-call,unused-ignore]


def _option_value(parts: Parts, name: str, text: str) -> object:
    if name == "ssl_cert_reqs":
        level = text.lower().removeprefix("ssl.").removeprefix("cert_")
        if level not in ("none", "optional", "required"):
            raise parts.error("a bad value for an option", name, "it can be required, optional or none")
        return level
    try:
        value = _parse(f"redis://?{urlencode({name: text})}")[name]
    except ValueError:
        value = None
    if value is None or (name in ("db", "socket_connect_timeout") and not 0 <= value < 2**31):
        raise parts.error("a bad value for an option", name, "it takes the values of redis-py's URLs")
    return value


def _sentinel_target(members: list[Parts]) -> Target:
    """From `redis+sentinel://a,b/service/0`, or from Celery's `sentinel://a;sentinel://b`."""
    parts = _merged(members)
    addresses = [_address(parts, host, SENTINEL_PORT) for host in parts.hosts.split(",")]
    service, _, db = parts.path.strip("/").partition("/")
    if service.isdigit() and not db:
        service, db = "", service
    if "=" in service:
        raise parts.error("an option in its service's name", service, "options follow a '?'")
    named = parts.query.pop("service_name", "")
    if service and named and unquote(service) != named:
        raise parts.error("two names for its Sentinel service", service, "keep the path or ?master_name=")
    if not (service or named):
        raise ValueError(
            "a Sentinel URL names its service: add ?master_name=mymaster, "
            "or write redis+sentinel://host:26379,host:26379/mymaster/0"
        )
    own_login = {name: parts.query.pop(f"sentinel_{name}", None) for name in ("username", "password")}
    database = _database(parts, f"/{db}")
    nodes = [_options(parts, address + database) for address in addresses]
    sentinels = tuple(endpoint_from(kind, options | own_login | {"db": 0}) for kind, options in nodes)
    return Target(endpoint_from(*nodes[0]), sentinels=sentinels, service=named or unquote(service))


def _merged(members: list[Parts]) -> Parts:
    """Each Sentinel's URL may repeat what is common to all, or leave it out."""

    def common(what: str, values: list[str]) -> str:
        if len(given := set(values) - {""}) > 1:
            raise ValueError(f"the Sentinels' URLs differ in their {what}")
        return given.pop() if given else ""

    common("use of TLS", [SCHEMES[each.scheme] for each in members])
    names = [name for each in members for name in each.query]
    return Parts(
        members[0].scheme,
        common("login", [each.login for each in members]),
        ",".join(each.hosts for each in members),
        common("path", [each.path.rstrip("/") for each in members]),
        {name: common("options", [each.query.get(name, "") for each in members]) for name in names},
        all(each.quotable for each in members),
        all(each.past_password for each in members),
    )
