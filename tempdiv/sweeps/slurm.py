"""Running a sweep as Slurm job arrays, through submitit."""

import dataclasses
import importlib.util
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

import filelock

from tempdiv.config import Config, load_plugins
from tempdiv.config.values import count
from tempdiv.errors import InputError
from tempdiv.runs import files, signals
from tempdiv.runs.folder import RunFolder
from tempdiv.sweeps.folder import register, unfinished
from tempdiv.sweeps.grid import Sweep
from tempdiv.sweeps.job import carry_out


@dataclasses.dataclass(frozen=True)
class Resources:
    """What each job asks for, and how many may run at once. `time` is in minutes."""

    partition: str | None = None
    time: int = 240
    gpus: int = 0
    cpus: int = 1
    mem: str | None = None
    account: str | None = None
    concurrency: int = 64

    @classmethod
    def parse(cls, **asked: Any) -> "Resources":
        """From flags' text. A time may also be H:MM:SS or D-H:MM:SS, as in Slurm."""
        if clock := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", str(asked.get("time"))):
            days, hours, minutes, seconds = (int(x or 0) for x in clock.groups())
            asked["time"] = (24 * days + hours) * 60 + minutes + (seconds > 0)
        for name, least in {"time": 1, "gpus": 0, "cpus": 1, "concurrency": 1}.items():
            if name in asked:
                asked[name] = count(f"--{name}", asked[name], least, 10**6)
        return cls(**asked)


@dataclasses.dataclass(frozen=True)
class Job:
    """One run. Its folder holds its progress, so a requeued job is the same call again."""

    path: Path
    config: Config
    plugins: list[str]

    def __call__(self) -> None:
        try:
            with signals.deferred():  # In place of submitit's handlers, which would not save.
                from tempdiv.devices import use_all_cores

                use_all_cores()
                load_plugins(*self.plugins)
                failure = carry_out(self.path, self.config)
        except signals.Interrupted as stop:
            try:
                # SIGUSR2 warns of the time limit, and submitit's handler requeues the job.
                # After SIGTERM, Slurm has already decided between requeueing and cancelling it.
                if stop.signal == signal.SIGUSR2:
                    signal.raise_signal(stop.signal)
            finally:
                sys.stdout.flush()
                os._exit(128 + stop.signal)
        if failure:
            raise RuntimeError(failure)

    def checkpoint(self) -> Any:
        """submitit requeues only callables that have this."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def submit(sweep: Sweep, out: str | os.PathLike, resources: Resources) -> dict[str, str]:
    """Submit each unfinished run that is neither queued nor running, and return their job ids."""
    if importlib.util.find_spec("submitit") is None:
        raise InputError("--slurm needs submitit: install tempdiv with its extra, tempdiv[slurm].")
    if shutil.which("sbatch") is None:
        raise InputError("--slurm needs sbatch, which is not on the PATH: use a login node.")
    root, plugins = Path(out).resolve(), sweep.plugins()
    register(sweep, root)
    record = root / "slurm" / "jobs.json"
    files.make_folder(record.parent)

    with signals.deferred(), filelock.FileLock(record.with_name(".lock")):
        known: dict[str, str] = files.read_json(record) if record.exists() else {}
        # squeue works on every cluster; sacct needs accounting.
        queued = set(_ask("squeue", "--all", "--array", "--noheader", "--format=%i").split())
        names = [
            name
            for name in unfinished(sweep, root)
            if known.get(name) not in queued and RunFolder(root / name).status().state != "running"
        ]
        limit = re.search(r"MaxArraySize\s*=\s*(\d+)", _ask("scontrol", "show", "config"))
        size, after = max(1, int(limit[1]) if limit else 1000), None
        for start in range(0, len(names), size):
            signals.check()
            batch = names[start : start + size]
            jobs = [Job(root / name, sweep.runs[name], plugins) for name in batch]
            ids = _submit_array(jobs, sweep.name, record.parent, resources, after)
            known |= zip(batch, ids, strict=True)
            files.write_json(record, known)
            after = ids[0].partition("_")[0]
    return {name: known[name] for name in names}


def _submit_array(
    jobs: list[Job], name: str, logs: Path, resources: Resources, after: str | None
) -> list[str]:
    """An array waits for the one before it, so that together they keep to the concurrency."""
    import submitit
    from submitit.core.utils import FailedJobError

    executor = submitit.SlurmExecutor(logs, max_num_timeout=10**6)
    executor.update_parameters(
        job_name=f"tempdiv-{name}",
        partition=resources.partition,
        account=resources.account,
        time=resources.time,
        cpus_per_task=resources.cpus,
        gres=f"gpu:{resources.gpus}" if resources.gpus else None,
        mem=resources.mem,
        array_parallelism=resources.concurrency,
        dependency=after and f"afterany:{after}",
        # Slurm may send the warning up to a minute early, which a short job has no room for.
        signal_delay_s=min(90, 10 * resources.time),
        srun_args=[f"--cpus-per-task={resources.cpus}"],
        additional_parameters={"requeue": True},
    )
    try:
        return [job.job_id for job in executor.submit_array(jobs)]
    except FailedJobError as error:
        reason = " ".join(str(error).split())
        raise InputError(f"Slurm refused the jobs: {reason}\nCheck the Slurm flags.") from None


def _ask(*command: str) -> str:
    answer = subprocess.run(command, capture_output=True, text=True)
    if answer.returncode:
        raise OSError(f"{command[0]} failed: {answer.stderr.strip()}")
    return answer.stdout
