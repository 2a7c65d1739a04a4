"""Asks Linux which user is at the other end of a loopback connection."""

import ipaddress
import socket
import struct
import sys
from pathlib import Path

Address = tuple[str, int]

# From linux/netlink.h, linux/sock_diag.h and linux/inet_diag.h.
_AF_NETLINK, _NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 16, 4, 20, 1
_ANY = 0xFFFFFFFF  # any state, and INET_DIAG_NOCOOKIE
_HEADER = struct.Struct("=IHHII")  # nlmsghdr
_REQUEST = struct.Struct("=BBxxI4s16s16sIII")  # inet_diag_req_v2
_REPLY = struct.Struct("=4x4s56xII")  # of inet_diag_msg: the ports, the uid and the inode
_OVERFLOW_UID = 65534
_IPV4_IN_IPV6 = bytes(10) + b"\xff\xff"  # as gRPC and Java use an IPv4 address
_LISTENING = "0A"  # TCP_LISTEN, in /proc/net/tcp


def uid_of(client: Address, server: Address) -> int | None:
    """Return the uid of the user who opened the client's socket.

    None if that is not known: the client is in another network namespace, or has closed its socket. Linux reports a
    closed socket as root's, with inode 0.
    """
    # sock_diag takes microseconds, and /proc milliseconds. But a sandbox or a small kernel may have only the latter.
    uid, inode = _ask_sock_diag(client, server) or _search_proc(client, server) or (0, 0)
    return uid if inode and not _may_be_unmapped(uid) else None


def uid_of_server(server: Address, client: Address) -> int | None:
    """Return the uid of the user whose port the client is connected to, or None if that is not known.

    A connection has no owner until it is accepted. Until then its listener exists, so that is looked up first.
    """
    nobody = ("0.0.0.0" if len(_packed_ip(server)) == 4 else "::", 0)
    uid, inode = _ask_sock_diag(server, nobody) or _search_proc_for_listener(server) or (0, 0)
    return uid if inode and not _may_be_unmapped(uid) else uid_of(server, client)


def _ask_sock_diag(client: Address, server: Address) -> tuple[int, int] | None:
    source, destination = _packed_ip(client), _packed_ip(server)
    family = socket.AF_INET if len(source) == 4 else socket.AF_INET6
    ports = struct.pack("!HH", client[1], server[1])
    request = _REQUEST.pack(family, socket.IPPROTO_TCP, _ANY, ports, source, destination, 0, _ANY, _ANY)
    try:
        with socket.socket(_AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
            kernel.send(_HEADER.pack(_HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0) + request)
            reply = kernel.recv(4096, socket.MSG_DONTWAIT)
    except OSError:
        return None
    if _HEADER.unpack_from(reply)[1] != _SOCK_DIAG_BY_FAMILY:
        return None
    found_ports, uid, inode = _REPLY.unpack_from(reply, _HEADER.size)
    # When there is no such connection, the kernel answers with a socket that listens on the client's port.
    return (uid, inode) if found_ports == ports else None


def _search_proc(client: Address, server: Address) -> tuple[int, int] | None:
    tables = {"tcp": b"", "tcp6": _IPV4_IN_IPV6} if len(_packed_ip(client)) == 4 else {"tcp6": b""}
    for table, prefix in tables.items():
        wanted = " ".join(_proc_net_address(prefix + _packed_ip(end), end[1]) for end in (client, server))
        for fields in _proc_rows(table, f" {wanted} "):
            return int(fields[7]), int(fields[9])
    return None


def _search_proc_for_listener(server: Address) -> tuple[int, int] | None:
    ip = _packed_ip(server)
    for bound in [ip, _IPV4_IN_IPV6 + ip, bytes(4), bytes(16)] if len(ip) == 4 else [ip, bytes(16)]:
        wanted = f" {_proc_net_address(bound, server[1])} {_proc_net_address(bytes(len(bound)), 0)} {_LISTENING} "
        for fields in _proc_rows("tcp" if len(bound) == 4 else "tcp6", wanted):
            return int(fields[7]), int(fields[9])
    return None


def _proc_rows(table: str, containing: str) -> list[list[str]]:
    try:
        return [row.split() for row in Path("/proc/net", table).read_text().splitlines() if containing in row]
    except OSError:
        return []


def _packed_ip(address: Address) -> bytes:
    ip = ipaddress.ip_address(address[0])
    return (getattr(ip, "ipv4_mapped", None) or ip).packed


def _proc_net_address(packed: bytes, port: int) -> str:
    words = (int.from_bytes(packed[start : start + 4], sys.byteorder) for start in range(0, len(packed), 4))
    return "".join(f"{word:08X}" for word in words) + f":{port:04X}"


def _may_be_unmapped(uid: int) -> bool:
    """Return whether the uid may stand for any user: a user namespace shows unmapped users as `nobody`."""
    return uid == _OVERFLOW_UID and Path("/proc/self/uid_map").read_text().split() != ["0", "0", str(_ANY)]
