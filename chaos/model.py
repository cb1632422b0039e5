"""Checks era.pml with spin."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

SOURCE = Path(__file__).with_name("era.pml")
OVERLAP, TOKENS = "overlap", "token order"


def _world(servers, first, second, faults, grants):
    """A client's settings are its grace and ttl, in ticks."""
    settings = dict(zip(("GRACE0", "TTL0", "GRACE1", "TTL1"), (*first, *second), strict=True))
    return {"SERVERS": servers, "FAULTS": faults, "GRANTS": grants} | settings


WORLDS = {
    "one server": _world(1, (2, 3), (2, 3), faults=3, grants=3),
    "one server, two graces": _world(1, (2, 3), (3, 2), faults=2, grants=3),
    "failover, long ttl": _world(2, (2, 3), (2, 3), faults=2, grants=2),
    "failover, short ttl": _world(2, (2, 2), (2, 2), faults=2, grants=2),
    "failover, two graces": _world(2, (2, 3), (3, 2), faults=2, grants=2),
}
ALONE, MIXED, LONG, SHORT, _ = WORLDS


class Variant(NamedTuple):
    world: str
    without: str | None = None
    breaks: str | None = None


class Verdict(NamedTuple):
    broken: str | None
    states: int


class Inconclusive(Exception):
    pass


VARIANTS = (
    *(Variant(world) for world in WORLDS),
    Variant(ALONE, "grace", OVERLAP),
    Variant(ALONE, "identity check", OVERLAP),
    Variant(ALONE, "uptime check", OVERLAP),
    Variant(ALONE, "promotion check", OVERLAP),
    Variant(ALONE, "marker", OVERLAP),
    Variant(ALONE, "canary", OVERLAP),
    Variant(ALONE, "own grace", OVERLAP),
    Variant(MIXED, "staged change", OVERLAP),
    Variant(ALONE, "window", OVERLAP),
    Variant(ALONE, "count from sending", OVERLAP),
    Variant(ALONE, "final lapse", OVERLAP),
    Variant(ALONE, "clock in tokens", TOKENS),
    Variant(SHORT, "witness", OVERLAP),
    Variant(SHORT, "vouching", OVERLAP),
    Variant(SHORT, "vouching after drop", OVERLAP),
    Variant(SHORT, "assumption on restarts", OVERLAP),
)


def verify(variant: Variant) -> Verdict:
    """Search every state, or up to the first violation."""
    if missing := [program for program in ("spin", "gcc") if not shutil.which(program)]:
        raise Inconclusive(f"the model needs {' and '.join(missing)}, which is not on PATH")
    defines = [f"-D{name}={value}" for name, value in WORLDS[variant.world].items()]
    if variant.without:
        defines.append(f"-DNO_{variant.without.upper().replace(' ', '_')}")
    if variant.breaks == OVERLAP:
        defines.append("-DOVERLAPS_ONLY")
    with tempfile.TemporaryDirectory() as directory:
        for command in (
            ["spin", *defines, "-a", SOURCE],
            ["gcc", "-O1", "-w", "-DSAFETY", "-DNOREDUCE", "-o", "pan", "pan.c"],
            ["./pan", "-n"],
        ):
            done = subprocess.run(command, cwd=directory, capture_output=True, text=True)
            if done.returncode:
                raise Inconclusive(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
    report = done.stdout
    if violated := re.search(r"assertion violated (.*)", report):
        broken = TOKENS if "fenced" in violated[1] else OVERLAP if ".valid" in violated[1] else violated[1]
    elif "errors: 0" in report and not re.search("depth too small|not completed", report):
        broken = None
    else:
        raise Inconclusive(f"spin did not finish:\n{report}")
    return Verdict(broken, int(re.search(r"(\d+) states, stored", report)[1]))
