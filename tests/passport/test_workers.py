import os

import pytest

from attest.authentic import workers


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "150000 100000"}, 2),
        ({"cpu.max": "max 100000"}, None),
        ({"pod/cpu.max": "100000 100000", "pod/app/cpu.max": "400000 100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
    ],
)
def test_container_quotas_are_read(ws, files, expected):
    for name, content in files.items():
        ws.write(f"cgroup/{name}", content)
    found = workers.container_limits(ws.root / "cgroup", ws.write("self", "0::/pod/app\n"))
    assert min(found, default=None) == expected


def test_the_worker_count_follows_affinity_and_quota_unless_told(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1, 2}, raising=False)
    monkeypatch.setattr(workers, "container_limits", list)
    assert workers.worker_count() == 3
    monkeypatch.setattr(workers, "container_limits", lambda: [2])
    assert (workers.worker_count(), workers.worker_count(7)) == (2, 7)


@pytest.mark.parametrize(("jobs", "code"), [(1, 3), (16, 3), (0, 2), (-1, 2)])
def test_every_file_is_checked_at_any_number_of_jobs(ws, jobs, code):
    files = [ws.write(f"model/{number}", bytes(number * 9_000)) for number in range(1, 14)]
    ws.sign("--jobs", 8)
    for file in files:
        file.write_bytes(b"x" + file.read_bytes()[1:])
    ran = ws.verify("--jobs", jobs)
    assert ran.code == code and len(ran.json["reasons"]) == (13 if code == 3 else 1)
