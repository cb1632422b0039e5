"""Checks era.pml with spin."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

SOURCE = Path(__file__).with_name("era.pml")
OVERLAP, TOKENS = "overlap", "token order"
WORLDS = {
    "one server": {"SERVERS": 1, "TTL": 3, "FAULTS": 3, "GRANTS": 3},
    "failover, long ttl": {"SERVERS": 2, "TTL": 3, "FAULTS": 2, "GRANTS": 2},
    "failover, short ttl": {"SERVERS": 2, "TTL": 2, "FAULTS": 2, "GRANTS": 2},
}
ALONE, LONG, SHORT = WORLDS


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
    Variant(ALONE, "mark check", OVERLAP),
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
