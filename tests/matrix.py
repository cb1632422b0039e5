"""Runs the tests that depend on versions against the oldest and newest of each supported range."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from redlatch import testing
from redlatch.testing import _fetch

ROOT = Path(__file__).parent.parent
UV = Path(sys.executable).with_name("uv")
DJANGO = "integrations/test_django.py integrations/test_django_transactions.py"


class Combination(NamedTuple):
    python: str
    server: str
    packages: str
    protocol: str  # of the redis-py clients that the contract suite passes in
    suites: str


# `make test` itself covers the newest redis-py, by URL, on the server from PATH or else Valkey.
COMBINATIONS = [
    Combination(
        "3.11", "redis-server=6.2", "redis==5.2.0 django==4.2.*", "2", f"contract deployments faults interop {DJANGO}"
    ),
    Combination("3.13", "redis-server=8", "redis django", "3", f"contract deployments hazards {DJANGO}"),
    Combination("3.12", "valkey-server=9.0", "redis==6.4.0", "3", "faults hazards/test_exit.py hazards/test_fork.py"),
]
HOSTS = ["kvrocks", "no-info", "allkeys-lru"]


def run(combination):
    print(f"== {combination}", flush=True)
    prefix = ROOT / ".cache" / f"python-{combination.python}"
    python = prefix / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-P", _fetch.__file__, f"python={combination.python}", prefix], check=True)
    packages = ["--editable", ".", "--group", "test", *combination.packages.split()]
    subprocess.run(
        [UV, "pip", "install", "-q", "--compile-bytecode", "--python", python, *packages], cwd=ROOT, check=True
    )
    settings = {
        "REDLATCH_SERVER": str(testing.install(combination.server)),
        "REDLATCH_TEST_PROTOCOL": combination.protocol,
    }
    suites = [f"tests/{suite}" for suite in combination.suites.split()]
    pytest = [python, "-m", "pytest", "-q", "-n", "6", "-m", "not extended", *suites]
    return subprocess.run(pytest, cwd=ROOT, env=os.environ | settings).returncode


def run_on(host):
    """The contract suite, on a server as a provider runs it."""
    print(f"== {host}", flush=True)
    settings = {"REDLATCH_TEST_HOST": host}
    pytest = [sys.executable, "-m", "pytest", "-q", "-n", "6", "-k", "standalone", "tests/contract"]
    return subprocess.run(pytest, cwd=ROOT, env=os.environ | settings).returncode


if __name__ == "__main__":
    chosen = [each for each in COMBINATIONS if not sys.argv[1:] or each.python in sys.argv[1:]]
    hosts = [each for each in HOSTS if not sys.argv[1:] or each in sys.argv[1:]]
    sys.exit(max([*map(run, chosen), *map(run_on, hosts)]))
