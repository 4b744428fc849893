"""Quotas and limits, as containers and Slurm set them."""

import os

import pytest
from helpers import on_a_cpu, tiny

from tempdiv.devices import machine
from tempdiv.devices.hardware import Hardware
from tempdiv.errors import InputError
from tempdiv.runs.capacity import check_memory
from tempdiv.sweeps import allocation

MIB = 2**20


@pytest.fixture(autouse=True)
def outside_slurm(monkeypatch):
    for name in [x for x in os.environ if x.startswith("SLURM_")]:
        monkeypatch.delenv(name)


def test_a_cpu_quota_limits_the_cores(monkeypatch):
    monkeypatch.setattr("loky.backend.context._cpu_count_cgroup", lambda count: 1)
    assert len(machine.usable_cores()) == 1


@pytest.mark.parametrize(
    ("groups", "limits"),
    [
        ("0::/", {"memory.max": 700 * MIB}),
        ("0::/job/step", {"job/memory.max": 700 * MIB, "job/step/memory.max": "max"}),
        ("1:cpu:/\n4:memory:/job", {"memory/job/memory.limit_in_bytes": 700 * MIB}),
        ("4:memory:/docker/unmounted", {"memory/memory.limit_in_bytes": 700 * MIB}),
    ],
)
def test_the_tightest_control_group_limits_the_memory(monkeypatch, tmp_path, groups, limits):
    for name, text in (limits | {"own": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(machine, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "_GROUPS", tmp_path)
    assert machine.usable_memory() == 700 * MIB


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"SLURM_MEM_PER_NODE": "100"}, [6]),
        ({"SLURM_MEM_PER_NODE": "1100"}, [3, 3]),
        ({"SLURM_MEM_PER_CPU": "300", "SLURM_CPUS_ON_NODE": "6"}, [2, 2, 2]),
    ],
)
def test_there_are_no_more_workers_than_fit_in_memory(monkeypatch, variables, expected):
    monkeypatch.setattr(allocation, "usable_cores", lambda: list(range(6)))
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert [len(x.cores) for x in allocation.divide_machine(Hardware("cpu"), 99)] == expected


@on_a_cpu
def test_a_run_must_fit_in_the_jobs_memory(monkeypatch):
    config = tiny(embed_size=512, mlp_size=2048, num_blocks=2)
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "0")  # All of the node's.
    check_memory(config)
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "200")
    with pytest.raises(InputError, match=r"has 0\.2 GB"):
        check_memory(config)
