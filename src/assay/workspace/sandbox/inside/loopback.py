"""Keeping a process off the outside network where there are no namespaces.

Landlock tells ports apart, but not addresses. So a seccomp filter hands each request for an internet socket to a
process outside, which makes the socket and ties it to the loopback device. Only CAP_NET_RAW could untie it, and the
decision rests on register values alone, so that there is nothing to race.
"""

import ctypes
import errno
import fcntl
import os
import socket
import struct

from assay.workspace.sandbox.inside.kernel import call

# The audit code of each processor, and its numbers for socket(2) and seccomp(2).
_PROCESSORS = {"x86_64": (0xC000003E, 41, 317), "aarch64": (0xC00000B7, 198, 277), "riscv64": (0xC00000F3, 198, 277)}
_IO_URING_SETUP, _X32_CALLS = 425, 0x40000000
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_ALLOW, _ASK, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_SET_FILTER, _WITH_LISTENER = 1, 8
_RECEIVE, _ANSWER, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
_AND_ANSWER = 2
_PLAIN_PROTOCOLS = (0, socket.IPPROTO_TCP, socket.IPPROTO_UDP)


def intercept_sockets() -> int:
    """Install the filter. Returns the descriptor to pass to `answer`, in a process that is not under it."""
    machine = os.uname().machine
    if machine not in _PROCESSORS:
        raise OSError(errno.ENOSYS, f"the network cannot be closed on {machine}")
    processor, socket_call, seccomp_call = _PROCESSORS[machine]

    def answer_if(test: int, value: int, verdict: int) -> list[tuple[int, int, int, int]]:
        return [(test, 0, 1, value), (_RETURN, 0, 0, verdict)]

    steps = [
        (_LOAD, 0, 0, 4),
        (_IF_EQUAL, 1, 0, processor),
        (_RETURN, 0, 0, _FAIL | errno.ENOSYS),
        (_LOAD, 0, 0, 0),
        *answer_if(_IF_AT_LEAST, _X32_CALLS, _FAIL | errno.ENOSYS),
        *answer_if(_IF_EQUAL, _IO_URING_SETUP, _FAIL | errno.ENOSYS),  # A ring can make sockets too.
        (_IF_EQUAL, 1, 0, socket_call),
        (_RETURN, 0, 0, _ALLOW),
        (_LOAD, 0, 0, 16),
        *answer_if(_IF_EQUAL, socket.AF_UNIX, _ALLOW),
        *answer_if(_IF_EQUAL, socket.AF_NETLINK, _ALLOW),
        *answer_if(_IF_EQUAL, socket.AF_INET, _ASK),
        *answer_if(_IF_EQUAL, socket.AF_INET6, _ASK),
        (_RETURN, 0, 0, _FAIL | errno.EAFNOSUPPORT),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    return call("syscall", seccomp_call, _SET_FILTER, _WITH_LISTENER, program)


def answer(listener: int) -> None:
    """Serve one waiting request for a socket."""
    request = bytearray(80)
    try:
        fcntl.ioctl(listener, _RECEIVE, request)
    except OSError:  # The caller was interrupted, or has ended.
        return
    ticket, family, kind, protocol = struct.unpack_from("=Q24xi4xi4xi", request)
    try:
        if protocol not in _PLAIN_PROTOCOLS or kind & 0xF not in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
            raise OSError(errno.EPROTONOSUPPORT, "only TCP and UDP")
        with socket.socket(family, kind, protocol) as made:
            made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
            message = struct.pack("QIIII", ticket, _AND_ANSWER, made.fileno(), 0, kind & socket.SOCK_CLOEXEC)
            fcntl.ioctl(listener, _ADD_DESCRIPTOR, bytearray(message))
    except OSError as error:
        try:
            fcntl.ioctl(listener, _ANSWER, bytearray(struct.pack("QqiI", ticket, 0, -(error.errno or errno.EPERM), 0)))
        except OSError:
            pass
