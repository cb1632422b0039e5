"""Network faults, by nftables in a network namespace that this process makes for itself."""

import ctypes
import os
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

CLONE_NEWUSER, CLONE_NEWNET = 0x10000000, 0x40000000
WITHOUT = "--no-namespace leaves out the network faults"


class NoNetwork(Exception):
    pass


class Network:
    """Making one moves this process, and all that it starts later, off the machine's network for good."""

    def __init__(self):
        uid, gid = os.getuid(), os.getgid()
        if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWUSER | CLONE_NEWNET):
            raise NoNetwork(f"cannot make a network namespace: {os.strerror(ctypes.get_errno())}; {WITHOUT}")
        for name, text in (("uid_map", f"0 {uid} 1"), ("setgroups", "deny"), ("gid_map", f"0 {gid} 1")):
            Path("/proc/self", name).write_text(text)
        _run("ip", "link", "set", "lo", "up")
        _run("nft", "add table ip chaos; add chain ip chaos faults { type filter hook input priority 0; }")

    def partition(self, side, other):
        return self._rules(f"{_between(side, other)} drop", f"{_between(other, side)} drop")

    def delay(self, sources, destinations):
        """TCP sends the data again, so it arrives once the fault is over."""
        return self._rules(f"{_between(sources, destinations)} drop")

    def lose(self, sources, destinations):
        """Data resets its connection instead of arriving. The other direction is untouched until then."""
        return self._rules(f"{_between(sources, destinations)} tcp flags & psh == psh reject with tcp reset")

    @contextmanager
    def _rules(self, *rules):
        _run("nft", "; ".join(f"add rule ip chaos faults {rule}" for rule in rules))
        try:
            yield
        finally:
            _run("nft", "flush chain ip chaos faults")


def connect_from(address: str):
    """Give all of this process's connections one source address, by which the rules tell clients apart."""

    def bound(method):
        def connect(sock, peer):
            if sock.family == socket.AF_INET and not sock.getsockname()[1]:
                sock.bind((address, 0))
            return method(sock, peer)

        return connect

    socket.socket.connect = bound(socket.socket.connect)
    socket.socket.connect_ex = bound(socket.socket.connect_ex)


def _between(sources, destinations):
    return f"ip saddr {{ {', '.join(sources)} }} ip daddr {{ {', '.join(destinations)} }}"


def _run(*command):
    # Debian keeps both programs off an ordinary user's PATH.
    path = f"{os.environ['PATH']}:/usr/sbin:/sbin"
    try:
        subprocess.run(command, check=True, capture_output=True, text=True, env={"PATH": path})
    except FileNotFoundError:
        raise NoNetwork(f"{command[0]} is missing: install iproute2 and nftables; {WITHOUT}") from None
    except subprocess.CalledProcessError as error:
        raise NoNetwork(f"{command[0]} failed: {error.stderr.strip()}; {WITHOUT}") from None
