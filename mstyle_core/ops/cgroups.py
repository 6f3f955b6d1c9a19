"""Memory limits of Linux control groups. In a container, /proc/meminfo and psutil describe the host."""

import math
from collections.abc import Iterator
from pathlib import Path

PROCESS_DIRECTORY = Path("/proc/self")
# Keys of memory.stat that the kernel reclaims before it kills a process. tmpfs is not on the file LRU lists.
V1_RECLAIMABLE_KEYS = ("total_inactive_file", "total_active_file")
V2_RECLAIMABLE_KEYS = ("inactive_file", "active_file", "slab_reclaimable")


def apply_cgroup_limits(ram_bytes: float, swap_bytes: float) -> float:
    """Return how much of the host's free `ram_bytes` and `swap_bytes` this process may allocate."""
    total_bytes = math.inf
    for filesystem_type, directory in _list_memory_cgroups():
        if filesystem_type == "cgroup2":
            cache_bytes = _read_reclaimable_bytes(directory, V2_RECLAIMABLE_KEYS)
            ram_bytes = min(ram_bytes, _read_unused_bytes(directory, "max", "current") + cache_bytes)
            swap_bytes = min(swap_bytes, _read_unused_bytes(directory, "swap.max", "swap.current"))
        else:
            cache_bytes = _read_reclaimable_bytes(directory, V1_RECLAIMABLE_KEYS)
            ram_bytes = min(ram_bytes, _read_unused_bytes(directory, "limit_in_bytes", "usage_in_bytes") + cache_bytes)
            combined_bytes = _read_unused_bytes(directory, "memsw.limit_in_bytes", "memsw.usage_in_bytes")
            total_bytes = min(total_bytes, combined_bytes + cache_bytes)
    return min(ram_bytes + swap_bytes, total_bytes)


def _list_memory_cgroups() -> Iterator[tuple[str, Path]]:
    """Yield the filesystem type and directory of this process's memory cgroup and of each visible ancestor."""
    cgroup_paths = {}
    for line in _read_lines(PROCESS_DIRECTORY / "cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            cgroup_paths["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in _read_lines(PROCESS_DIRECTORY / "mountinfo"):
        fields = line.split(" ")
        (mount_root, mount_point), (filesystem_type, _, mount_options) = fields[3:5], fields[-3:]
        cgroup_path = cgroup_paths.get(filesystem_type)
        if cgroup_path is None or (filesystem_type == "cgroup" and "memory" not in mount_options.split(",")):
            continue
        relative_path = cgroup_path.relative_to(mount_root) if cgroup_path.is_relative_to(mount_root) else Path()
        yield from ((filesystem_type, mount_point / path) for path in (relative_path, *relative_path.parents))


def _read_unused_bytes(directory: Path, limit_name: str, usage_name: str) -> float:
    """Return limit minus usage, or infinity if the limit is "max" or the controller is disabled."""
    try:
        limit_bytes, usage_bytes = (
            int((directory / f"memory.{name}").read_text()) for name in (limit_name, usage_name)
        )
    except (OSError, ValueError):
        return math.inf
    return max(limit_bytes - usage_bytes, 0)


def _read_reclaimable_bytes(directory: Path, keys: tuple[str, ...]) -> int:
    rows = map(str.split, _read_lines(directory / "memory.stat"))
    return sum(int(row[1]) for row in rows if row[0] in keys)


def _read_lines(path: Path) -> list[str]:
    try:
        return [line for line in path.read_text("utf-8", "surrogateescape").split("\n") if line]
    except OSError:
        return []
