"""Running a sweep as Slurm job arrays. Each job runs this module.

Users' text reaches `sbatch` as arguments or as quoted words: a newline would end an `#SBATCH` line.
"""

import dataclasses
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import uuid
from pathlib import Path
from typing import Any

from tempdiv import hardware
from tempdiv.config import Config, load_plugins
from tempdiv.errors import InputError
from tempdiv.hardware import Hardware
from tempdiv.runs import files, locks, signals
from tempdiv.runs.folder import RunFolder
from tempdiv.sweeps.folder import has_work, register, unfinished
from tempdiv.sweeps.grid import Sweep
from tempdiv.sweeps.job import carry_out, record_failure
from tempdiv.sweeps.packs import plan
from tempdiv.sweeps.resources import Resources

# SIGUSR2 warns of the time limit. SIGTERM may begin a pre-emption's grace time, and Slurm requeues
# only a job that is alive when that ends. Both go to the step alone, whereas `scancel` and the end
# of the grace time kill this shell too.
_SCRIPT = """\
{step}
status=$?
case $status in
    {warned}) scontrol requeue {job} ;;
    {terminated}) squeue --noheader --jobs={job} --Format=PreemptTime | grep -q N/A || sleep 365d ;;
esac
exit $status
"""


@dataclasses.dataclass
class Submission:
    """The job of each run `submitted`, and why each was `skipped` that needs looking at.

    The queue had no room for those `remaining`; `message` then says why, and what to do.
    """

    submitted: dict[str, str] = dataclasses.field(default_factory=dict)
    remaining: list[str] = dataclasses.field(default_factory=list)
    skipped: dict[str, str] = dataclasses.field(default_factory=dict)
    message: str = ""


class _Full(Exception):
    """The queue may take fewer jobs, or these later."""


def submit(sweep: Sweep, out: str | os.PathLike, resources: Resources) -> Submission:
    """Submit the unfinished runs that are neither queued nor running, or as many as fit."""
    hardware.require_support(resources.device)
    if shutil.which("sbatch") is None:
        raise InputError("--slurm needs sbatch, which is not on the PATH: use a login node.")
    root, plugins = Path(out).resolve(), sweep.plugins()
    register(sweep, root)
    record = root / "slurm" / "jobs.json"

    with signals.deferred(), locks.holding(record.parent, patience=30, doing="submitting"):
        known: dict[str, str] = files.read_json(record) if record.exists() else {}
        result = _survey(sweep, root, known)
        size, room = _limits()
        after, reason = None, "the cluster's MaxJobCount"
        wanted, ended = set(result.remaining), sweep.runs.keys() - unfinished(sweep, root).keys()
        packs = [[x for x in pack if x in wanted or x in ended] for pack in resources.packs(sweep)]
        packs = [pack for pack in packs if wanted.intersection(pack)]
        while batch := packs[: min(size, room)]:
            signals.check()
            jobs = [{name: sweep.runs[name].model_dump() for name in pack} for pack in batch]
            try:
                ids = _submit_array(jobs, sweep.name, root, plugins, resources, after)
            except _Full as full:  # Only accounting knows a user's limit, so find it by halving.
                size, reason = len(batch) // 2, str(full)
                continue
            for pack, job in zip(batch, ids, strict=True):
                result.submitted |= {name: job for name in pack if name in wanted}
            files.write_json(record, known | result.submitted)
            del packs[: len(batch)]
            room, after = room - len(batch), ids[0].partition("_")[0]
    result.remaining = [x for x in result.remaining if x not in result.submitted]
    if result.remaining:
        result.message = (
            f"The queue has no room for {len(result.remaining)} more ({reason}). "
            "Run the same command again when some jobs have ended."
        )
    return result


def _survey(sweep: Sweep, root: Path, known: dict[str, str]) -> Submission:
    """Which runs need a job, and which cannot be given one."""
    queued, result = set(_queue()), Submission()
    left = unfinished(sweep, root)
    for name in (x for x in sweep.runs if known.get(x) not in queued):
        status = RunFolder(root / name).status()
        if status.state == "running" and (obstacle := locks.obstacle(root / name)):
            result.skipped[name] = obstacle
        elif name in left:
            result.remaining.append(name)
        elif status.state not in ("done", "diverged"):
            result.skipped[name] = status.message
    return result


def _limits() -> tuple[int, int]:
    """The most jobs in an array, and how many more the cluster can hold."""
    settings = _ask("scontrol", "show", "config")

    def limit(name: str, default: int = sys.maxsize) -> int:
        found = re.search(rf"\b{name}\s*=\s*(\d+)", settings, re.IGNORECASE)
        return int(found[1]) if found else default

    size = min(limit("MaxArraySize", 1000), limit("max_array_tasks"))
    # Jobs that have just ended count too. Past this limit, sbatch retries for minutes.
    room = limit("MaxJobCount") - 1 - len(_queue("--states=all"))
    return max(1, size), max(0, room)


def _submit_array(
    jobs: list[dict[str, Any]],
    name: str,
    root: Path,
    plugins: list[str],
    resources: Resources,
    after: str | None,
) -> list[str]:
    """An array waits for the one before it, so that together they keep to the concurrency."""
    orders = root / "slurm" / f"runs-{uuid.uuid4().hex}.json"
    files.write_json(orders, {"jobs": jobs, "device": resources.device, "pack": resources.pack})
    is_array = len(jobs) > 1  # A cluster may allow no arrays.
    step = ["srun", "--unbuffered", f"--cpus-per-task={resources.cpus}"]
    step += [sys.executable, "-Pum", __name__, str(orders), *plugins]
    options = {
        "job-name": f"tempdiv-{name}",
        "partition": resources.partition,
        "account": resources.account,
        "time": resources.time,
        "nodes": 1,
        "ntasks": 1,
        "cpus-per-task": resources.cpus,
        "gres": f"gpu:{resources.gpus}" if resources.gpus else None,
        "mem": resources.mem,
        "array": f"0-{len(jobs) - 1}%{resources.concurrency}" if is_array else None,
        "dependency": after and f"afterany:{after}",
        # Slurm may send the warning up to a minute early, which a short job has no room for.
        "signal": f"USR2@{min(90, 10 * resources.time)}",
        "output": _log(orders, "%A_%a.log" if is_array else "%j.log"),
        "open-mode": "append",
        "wrap": _SCRIPT.format(
            step=shlex.join(step) + (" $SLURM_ARRAY_TASK_ID" if is_array else " 0"),
            job="${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID" if is_array else "$SLURM_JOB_ID",
            warned=128 + signal.SIGUSR2,
            terminated=128 + signal.SIGTERM,
        ),
    }
    flags = [f"--{key}={value}" for key, value in options.items() if value is not None]
    try:
        answer = _ask("sbatch", "--parsable", "--requeue", *flags, *resources.options)
    except OSError as error:
        orders.unlink()
        reason = " ".join(str(error).split())
        if _is_full(reason):
            raise _Full(reason) from None
        raise InputError(f"Slurm refused the jobs: {reason}\nCheck the Slurm flags.") from None
    # A site's wrapper may print more.
    if not (found := re.search(r"^(\d+)(;\S+)?$", answer, re.MULTILINE)):
        raise OSError(f"sbatch gave no job id, but: {answer.strip()}")
    return [f"{found[1]}_{i}" for i in range(len(jobs))] if is_array else [found[1]]


def _log(orders: Path, pattern: str) -> str:
    """Slurm expands `%` in all of a log's path or, if that has a backslash, in none of it."""
    if "\\" in str(orders):
        return str(orders.with_suffix(".log")).replace("\\", "\\\\")
    return f"{str(orders.parent).replace('%', '%%')}/{pattern}"


def _is_full(refusal: str) -> bool:
    """Every limit of accounting has one message, which the limit's name may precede."""
    if named := re.search(r"\b(?:QOS|Assoc)?(?:Max|Min|Grp)\w+", refusal):
        return "Submit" in named[0] or named[0] == "MaxJobCount"
    return bool(re.search("job submit limit|temporarily un|job queue full", refusal))


def _queue(*flags: str) -> list[str]:
    """squeue works on every cluster; sacct needs accounting."""
    return _ask("squeue", "--all", "--array", "--noheader", "--format=%i", *flags).split()


def _ask(*command: str) -> str:
    answer = subprocess.run(command, capture_output=True, text=True)
    if answer.returncode:
        raise OSError(f"{command[0]} failed: {answer.stderr.strip()}")
    return answer.stdout


def _work(orders: Path, plugins: list[str], index: int) -> str | None:
    """One job. The runs' folders hold their progress, so a requeued job is the same call again."""
    try:
        with signals.deferred():
            from tempdiv.devices import use_all_cores

            use_all_cores()
            load_plugins(*plugins)
            order, here, root = files.read_json(orders), Hardware.here(), orders.parent.parent
            runs = {name: Config.stored(x) for name, x in order["jobs"][index].items()}
            print(f"Training on {here}.")
            try:
                hardware.require(order["device"], here.platform)
            except InputError as error:
                for name, config in runs.items():
                    if has_work(RunFolder(root / name), config):
                        record_failure(root / name, config, str(error))
                raise
            failures = {}
            for pack in plan(runs, here, order["pack"]):
                failures |= carry_out({root / name: runs[name] for name in pack})
            return "\n".join(f"{path}: {cause}" for path, cause in failures.items()) or None
    except signals.Interrupted as stop:
        os._exit(128 + stop.signal)


if __name__ == "__main__":
    sys.exit(_work(Path(sys.argv[1]), sys.argv[2:-1], int(sys.argv[-1])))
