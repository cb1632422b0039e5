"""One node's view of its Cluster, from CLUSTER NODES."""

from dataclasses import dataclass

from ._server import Server

SLOTS = 16384


@dataclass(frozen=True)
class Member:
    id: str
    follows: str | None
    epoch: int
    slots: tuple[range, ...]

    def owns(self, slot: int) -> bool:
        return any(slot in span for span in self.slots)


def view(node: Server) -> dict[str, Member]:
    members = {}
    for line in node._call("CLUSTER", "NODES").splitlines():
        name, _, flags, follows, _, _, epoch, _, *spans = line.split()
        if "handshake" not in flags:
            # Brackets mark a slot on the move, whose owner has not changed yet.
            slots = tuple(_span(text) for text in spans if not text.startswith("["))
            members[name] = Member(name, None if follows == "-" else follows, int(epoch), slots)
    return members


def _span(text: str) -> range:
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)
