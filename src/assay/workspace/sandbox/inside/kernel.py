"""The Linux calls that Python's `os` module lacks."""

import ctypes
import os
import struct

_libc = ctypes.CDLL(None, use_errno=True)

_SET_NAME, _DROP_FROM_BOUNDING_SET, _SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVS = 15, 24, 36, 38
# CHOWN, DAC_OVERRIDE and FOWNER: root needs them in a project that another user owns, and none gets past the sandbox.
_FILE_CAPABILITIES = 0b1011
_CAPABILITY_VERSION = 0x20080522
_PIDFD_OPEN = 434


def call(function: str, *arguments: object) -> int:
    """Call libc, and raise OSError if it fails."""
    result: int = getattr(_libc, function)(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result == -1:
        error = ctypes.get_errno()
        raise OSError(error, f"{function}: {os.strerror(error)}")
    return result


def adopt_orphans() -> None:
    """Become the parent of every descendant whose own parent ends, so that a daemon cannot slip away."""
    call("prctl", _SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def watch_process(pid: int) -> int:
    """A descriptor that becomes readable when the process ends. Portable builds of Python lack `os.pidfd_open`."""
    return call("syscall", _PIDFD_OPEN, pid, 0)


def rename_process(name: bytes) -> None:
    call("prctl", _SET_NAME, name, 0, 0, 0)


def drop_privileges() -> None:
    call("prctl", _SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    keep = _FILE_CAPABILITIES if os.geteuid() == 0 else 0
    for capability in range(64):
        if not keep >> capability & 1:
            try:
                call("prctl", _DROP_FROM_BOUNDING_SET, capability, 0, 0, 0)
            except OSError:  # Past the last one, or not privileged to begin with.
                break
    header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION, 0))
    held = ctypes.create_string_buffer(24)
    call("capget", header, held)
    keep &= struct.unpack("6I", held.raw)[1]
    call("capset", header, struct.pack("6I", keep, keep, 0, 0, 0, 0))
