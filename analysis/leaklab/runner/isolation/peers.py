"""Tell whether a socket address belongs to a program outside a process tree."""

import ipaddress
import os
import socket
import struct
from contextlib import suppress
from pathlib import Path

from leaklab.runner.counters.descriptors import open_files
from leaklab.watchdog import descendants

_LISTENING = "0A"


class Peers:
    def __init__(self, root_pid: int) -> None:
        self._root_pid = root_pid
        self._own: set[bytes] = set()

    def foreign_peer_at(self, address: bytes, pid: int) -> str:
        """Describe a `struct sockaddr`, unless it is the tree's own or nobody's."""
        if address in self._own or len(address) < 4:
            return ""
        (family,) = struct.unpack_from("H", address)
        if family == socket.AF_UNIX:
            name = os.fsdecode(address[2:].rstrip(b"\0")).replace("\0", "@", 1).partition("\0")[0]
            bound = {row[6] for row in _table("unix") if " ".join(row[7:]) == name}
            if not bound and Path(f"/proc/{pid}/cwd", name).is_socket():
                return name  # its owner knows it by another path
        elif family in (socket.AF_INET, socket.AF_INET6):
            (port,) = struct.unpack_from("!H", address, 2)
            host = ipaddress.ip_address(address[4:8] if family == socket.AF_INET else address[8:24])
            host = getattr(host, "ipv4_mapped", None) or host
            name = f"port {port} of {host}"
            if not (host.is_loopback or host.is_unspecified):
                return name
            bound = _bound_to(port)
        else:
            return "" if family in (socket.AF_UNSPEC, socket.AF_NETLINK) else "a socket"
        if bound and not bound & self._own_sockets():
            return name
        if bound:
            self._own.add(address)
        return ""

    def _own_sockets(self) -> set[str]:
        targets = (link.target for pid in descendants(self._root_pid) for link in open_files(pid))
        return {target[len("socket:[") : -1] for target in targets if target.startswith("socket:")}


def _bound_to(port: int) -> set[str]:
    """The inodes of the sockets that take connections or datagrams there."""
    rows = [row for name in ("tcp", "tcp6") for row in _table(name) if row[3] == _LISTENING]
    rows += (row for name in ("udp", "udp6") for row in _table(name))
    return {row[9] for row in rows if row[1].endswith(f":{port:04X}")}


def _table(name: str) -> list[list[str]]:
    with suppress(FileNotFoundError):  # the kernel has no IPv6
        text = os.fsdecode(Path("/proc/net", name).read_bytes())
        return [line.split() for line in text.splitlines()[1:]]
    return []
