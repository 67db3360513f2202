"""What this process may use: processors and memory, within the limits of a container or a batch job."""

import ctypes
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

CGROUP = Path("/sys/fs/cgroup")
MEMBERSHIPS = Path("/proc/self/cgroup")


def processors() -> int:
    """How many processors this process may keep busy."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for group in _control_groups("cpu"):
        if limit := _limit(group, "cpu.max") or _limit(group, "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            quota, period = limit
            count = min(count, max(quota // period, 1))
    return count


def free_memory() -> int:
    """How many more bytes this process may take."""
    free = psutil.virtual_memory().available
    used = psutil.Process().memory_info().rss
    for group in _control_groups("memory"):
        for limit in _limit(group, "memory.max") + _limit(group, "memory.limit_in_bytes"):
            free = min(free, limit - used)
    return int(free)


def release_memory() -> None:
    """glibc keeps freed arrays of up to 32 MB for reuse. Before the vectors are allocated, it is asked to let go."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of all above it, since a limit on any of them holds."""
    yield CGROUP
    yield CGROUP / controller
    for line in MEMBERSHIPS.read_text().splitlines() if MEMBERSHIPS.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # Version 2 names no controllers.
            group = CGROUP / controller if controllers else CGROUP
            for part in Path(name).parts[1:]:
                group /= part
                yield group


def _limit(group: Path, *files: str) -> list[int]:
    """The numbers in a control group's files, or none where there is no limit."""
    try:
        numbers = [int(word) for file in files for word in (group / file).read_text().split()]
    except (OSError, ValueError):
        return []
    return numbers if min(numbers) > 0 else []
