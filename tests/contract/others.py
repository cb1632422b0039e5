"""The other processes of the contract tests. Each prints a line when it is ready."""

import sys
from pathlib import Path

from .faces import FACES, PATIENCE
from .kinds import kinds_on
from .topologies import GRACE

SHORT_TTL = 1.5


async def increment(face, locks, kinds, directory, rounds):
    """Reads a file, pauses and writes it back with its token added, which only the lock makes safe."""

    async def work(kind):
        ledger = Path(directory, kind.name)
        for _ in range(int(rounds)):
            async with kind(locks) as lease:
                before = ledger.read_text()
                await face.sleep(0.001)
                ledger.write_text(f"{before} {lease.token}")

    await locks.status("connect")
    print("ready", flush=True)
    sys.stdin.readline()
    for job in [face.spawn(work(kind)) for kind in kinds if kind.name != "read" for _ in range(2)]:
        await face.result(job)


async def hold_everything(face, locks, kinds):
    """Holds each kind, leads, and computes, until it is killed."""
    inside = []

    async def stay(*_):
        inside.append(True)
        await face.sleep(PATIENCE * 2)

    for kind in kinds:
        await kind(locks, ttl=SHORT_TTL).acquire()
    jobs = [
        face.spawn(locks.leader("leader", ttl=SHORT_TTL).run(stay)),
        face.spawn(locks.once("once", stay, keep=60, ttl=SHORT_TTL)),
    ]
    while len(inside) < len(jobs):
        await face.sleep(0.01)
    print("ready", flush=True)
    await stay()


if __name__ == "__main__":
    role, face_name, topology, url, prefix, *arguments = sys.argv[1:]
    face = FACES[face_name]
    client = face.connect(url, prefix=prefix, grace=GRACE)
    face.run(globals()[role](face, client, kinds_on(topology), *arguments))
