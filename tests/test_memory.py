"""The memory check under cgroup limits, with a mock /proc and cgroup filesystem."""

import sys
from types import SimpleNamespace

import psutil
import pytest
import torch

import mstyle_core as ms
from mstyle_core.ops.memory import check_free_memory, get_free_bytes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="cgroups exist only on Linux")
CPU = torch.device("cpu")
HOST_RAM_BYTES, HOST_SWAP_BYTES = 9000, 500
V1_MOUNT, V2_MOUNT = "cgroup cgroup rw,memory", "cgroup2 cgroup2 rw"
V1_FILES = {"limit_in_bytes": 1000, "usage_in_bytes": 900, "stat": "total_cache 350\ntotal_inactive_file 300\n"}
V2_FILES = {"max": 1000, "current": 900, "stat": "file 350\nshmem 50\ninactive_file 200\nactive_file 100\n"}
V2_NO_SWAP = {"swap.max": 0, "swap.current": 0}


@pytest.fixture
def mock_cgroups(tmp_path, monkeypatch):
    def write_files(membership, mount, mount_root, files_by_cgroup):
        (tmp_path / "cgroup").write_text(f"3:cpu:/other\n{membership}\n")
        mounts = ["20 1 8:1 / / rw - ext4  rw", f"30 20 0:30 {mount_root} {tmp_path}/mount rw shared:4 - {mount}"]
        (tmp_path / "mountinfo").write_text("\n".join(mounts))
        for name, files in files_by_cgroup.items():
            (directory := tmp_path / "mount" / name).mkdir(parents=True, exist_ok=True)
            for suffix, content in files.items():
                (directory / f"memory.{suffix}").write_text(f"{content}\n")

    monkeypatch.setattr("mstyle_core.ops.cgroups.PROCESS_DIRECTORY", tmp_path)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=HOST_RAM_BYTES))
    monkeypatch.setattr(psutil, "swap_memory", lambda: SimpleNamespace(free=HOST_SWAP_BYTES))
    return write_files


@pytest.mark.parametrize(
    ("membership", "mount", "mount_root", "files_by_cgroup", "expected_bytes"),
    [
        ("0::/", V2_MOUNT, "/", {"": V2_FILES | V2_NO_SWAP}, 400),
        ("0::/", V2_MOUNT, "/", {"": V2_FILES | {"swap.max": 80, "swap.current": 30}}, 450),
        ("0::/", V2_MOUNT, "/", {"": V2_FILES | {"swap.max": "max", "swap.current": 0}}, 900),
        ("0::/a/b", V2_MOUNT, "/", {"a": V2_FILES | V2_NO_SWAP, "a/b": V2_FILES | {"max": "max"}}, 400),
        ("0::/", V2_MOUNT, "/", {"": V2_FILES | {"max": "max"}}, 9500),
        ("4:memory:/docker/a", V1_MOUNT, "/docker/a", {"": V1_FILES}, 900),
        (
            "4:memory:/a",
            V1_MOUNT,
            "/",
            {"a": V1_FILES | {"memsw.limit_in_bytes": 1100, "memsw.usage_in_bytes": 950}},
            450,
        ),
        ("4:memory:/a", V1_MOUNT, "/", {"a": V1_FILES | {"limit_in_bytes": 2**63 - 4096}}, 9500),
    ],
)
def test_free_bytes_respects_cgroup_limits(
    mock_cgroups, membership, mount, mount_root, files_by_cgroup, expected_bytes
):
    mock_cgroups(membership, mount, mount_root, files_by_cgroup)
    assert get_free_bytes(CPU) == expected_bytes
    with pytest.raises(ms.MStyleError, match="GB are free"):
        check_free_memory(CPU, expected_bytes + 1)


@pytest.mark.usefixtures("mock_cgroups")
def test_free_bytes_uses_host_memory_without_cgroups():
    assert get_free_bytes(CPU) == HOST_RAM_BYTES + HOST_SWAP_BYTES
