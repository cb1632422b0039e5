from ._server import Server
from ._wait import until


def check_replicas(replicas: int) -> None:
    if replicas < 0:
        raise ValueError(f"replicas must be 0 or more, not {replicas!r}")


def await_replicas(primary: Server, replicas: list[Server]) -> None:
    def synced() -> bool:
        online = primary._call("ROLE")[2]
        return len(online) == len(replicas) and all(node._call("ROLE")[3] == "connected" for node in replicas)

    until(synced, f"the replicas of {primary!r} to sync")
