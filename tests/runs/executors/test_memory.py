import psutil
import pytest

from oodbench.runs.executors.memory import free_bytes

A_JOB_INSIDE_A_LIMITED_GROUP = {
    "proc/self/cgroup": "0::/jobs/7\n",
    "sys/fs/cgroup/jobs/7/memory.max": "max\n",
    "sys/fs/cgroup/jobs/memory.max": "4000\n",
    "sys/fs/cgroup/jobs/memory.current": "3000\n",
    "sys/fs/cgroup/jobs/memory.stat": "anon 2500\nactive_file 200\ninactive_file 300\n",
}
A_CONTAINER_OF_VERSION_1 = {
    "proc/self/cgroup": "5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "4000\n",
    "sys/fs/cgroup/memory/memory.usage_in_bytes": "3000\n",
    "sys/fs/cgroup/memory/memory.stat": "total_active_file 200\ntotal_inactive_file 300\n",
}


@pytest.mark.parametrize("files", [A_JOB_INSIDE_A_LIMITED_GROUP, A_CONTAINER_OF_VERSION_1])
def test_a_limit_counts_and_cached_files_are_free(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert free_bytes(tmp_path) == 1500


def test_without_control_groups_it_is_the_machines(tmp_path, monkeypatch):
    usage = psutil.virtual_memory()._replace(available=123)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: usage)
    assert free_bytes(tmp_path) == 123
