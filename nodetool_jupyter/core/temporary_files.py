"""Names of temporary files, which identify the process that owns them, and the removal of those left by a kill."""

import contextlib
import functools
import hashlib
import os
import platform
import re
import secrets
import time
from pathlib import Path

SCRATCH_PREFIX = "nodetool-scratch-"
"""Starts the name of a temporary file that holds media."""

_OWNER = r"nt(?P<host>[0-9a-f]{8})-(?P<pid>\d{1,9})-"
_PARTIAL_NAME = re.compile(rf"\..*\.{_OWNER}[0-9a-f]{{8}}\.tmp", re.DOTALL)
_SCRATCH_NAME = re.compile(SCRATCH_PREFIX + _OWNER)
_MAX_WRITE_SECONDS = 86_400
_SCAN_INTERVAL_SECONDS = 60
_MAX_REMEMBERED_DIRECTORIES = 1024

_scan_times: dict[Path, float] = {}


@functools.cache
def _get_host_id() -> str:
    """A process id is valid only on one machine and in one container, and a directory may be on NFS."""
    namespace = Path("/proc/self/ns/pid")
    description = f"{platform.node()} {namespace.is_symlink() and namespace.readlink()}"
    return hashlib.sha256(description.encode()).hexdigest()[:8]


def _get_owner() -> str:
    return f"nt{_get_host_id()}-{os.getpid()}-"


def create_partial_path(target: Path) -> Path:
    return target.with_name(f".{target.name[:100]}.{_get_owner()}{secrets.token_hex(4)}.tmp")


def get_scratch_prefix() -> str:
    return SCRATCH_PREFIX + _get_owner()


def is_abandoned(path: Path) -> bool:
    """Return whether `path` is a temporary file of this package that no running process can be using."""
    partial = _PARTIAL_NAME.fullmatch(path.name)
    if (owner := partial or _SCRATCH_NAME.match(path.name)) is None:
        return False
    if owner["host"] == _get_host_id():
        import psutil

        if not psutil.pid_exists(int(owner["pid"])):
            return True
    # The owner is on another host, or its id may have been reused. A scratch file can be in use at any age.
    try:
        return bool(partial) and path.lstat().st_mtime < time.time() - _MAX_WRITE_SECONDS
    except FileNotFoundError:  # Its owner has just renamed it.
        return False


def remove_abandoned_files(directory: Path) -> None:
    """A directory is scanned at most once a minute, because it may be large."""
    now = time.monotonic()
    if directory in _scan_times and now < _scan_times[directory] + _SCAN_INTERVAL_SECONDS:
        return
    if len(_scan_times) > _MAX_REMEMBERED_DIRECTORIES:
        _scan_times.clear()
    _scan_times[directory] = now
    with contextlib.suppress(OSError):
        for name in os.listdir(directory):  # noqa: PTH208 - `iterdir` builds a Path for every entry
            with contextlib.suppress(OSError):
                if (name.endswith(".tmp") or name.startswith(SCRATCH_PREFIX)) and is_abandoned(directory / name):
                    (directory / name).unlink()
