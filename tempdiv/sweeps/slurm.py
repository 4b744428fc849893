"""Running a sweep as Slurm job arrays. Each job runs this module.

Users' text reaches `sbatch` as arguments or as quoted words: a newline would end an `#SBATCH` line.
"""

import dataclasses
import os
import re
import shlex
import shutil
import signal
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tempdiv.config import Config, load_plugins
from tempdiv.config.configuration import for_file
from tempdiv.devices import hardware
from tempdiv.devices.hardware import Hardware
from tempdiv.errors import InputError
from tempdiv.runs import signals
from tempdiv.runs.board import Board, log_name
from tempdiv.store import files, locks
from tempdiv.store.folder import RunFolder
from tempdiv.store.sweeps import Sweep
from tempdiv.sweeps import cluster
from tempdiv.sweeps.folder import has_work, located, packs_left, register, unfinished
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

# How sbatch fails when Slurm's answer is lost, whether or not Slurm took the jobs.
_NO_ANSWER = re.compile(
    "timed out|killed by signal|zero bytes|zero length|unable to contact|connection (fail|res|ref)"
    "|message (send|receive) failure|unexpected (message|missing)",
    re.IGNORECASE,
)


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


class _Lanes:
    """The arrays of one submission, which together keep to a `concurrency`.

    Each job that may run at once has a lane. While lanes are free, a new array takes those. After
    that it waits for the oldest array, and takes over that one's.
    """

    def __init__(self, concurrency: int):
        self.concurrency = concurrency
        self.held: dict[str, int] = {}  # By each array, oldest first.

    def next_array(self) -> tuple[int, str | None]:
        """The most jobs that it may have, and the array that it must wait for."""
        width = self.concurrency - sum(self.held.values())
        after = None
        if not width:
            after, width = next(iter(self.held.items()))
        # An array that has every lane keeps to them by itself, whatever its size.
        most = sys.maxsize if width == self.concurrency else width
        return most, after

    def add(self, array: str, count: int, after: str | None) -> None:
        self.held[array] = self.held.pop(after) if after else min(count, self.concurrency)


def check_cluster(resources: Resources) -> None:
    """Refuse to go on if jobs with these resources cannot be submitted from here."""
    hardware.require_support(resources.device)
    if shutil.which("sbatch") is None:
        raise InputError("--slurm needs sbatch, which is not on the PATH: use a login node.")


def submit(
    sweep: Sweep, out: str | os.PathLike, resources: Resources, tensorboard: Path | None = None
) -> Submission:
    """Submit the unfinished runs that are neither queued nor running, or as many as fit.

    The jobs log their runs in the folder `tensorboard`, if there is one.
    """
    check_cluster(resources)
    root = Path(out).resolve()
    sweep = located(sweep, root)
    plugins = sweep.plugins()
    register(sweep, root)
    record = cluster.record_of(root)
    logs = None
    if tensorboard:
        logs = {"folder": str(tensorboard.resolve()), "name": log_name(Path(out))}

    with signals.deferred(), locks.holding(record.parent, patience=30, doing="submitting"):
        known = cluster.recorded_jobs(root)
        result = _survey(sweep, root, known)
        size, room = cluster.limits(resources.clusters.partition(",")[0])
        lanes = _Lanes(resources.concurrency)
        reason = "the cluster's MaxJobCount"
        wanted = set(result.remaining)
        packs = _packs_to_submit(sweep, root, resources, wanted)
        while packs and size and room:
            signals.check()
            most, after = lanes.next_array()
            batch = packs[: min(size, room, most)]
            jobs = [{name: for_file(sweep.runs[name]) for name in pack} for pack in batch]
            order = {"jobs": jobs, "tensorboard": logs}
            # If sbatch's answer is lost, the next submission finds the jobs by their comment.
            tag = cluster.TAG + uuid.uuid4().hex
            files.write_json(record, known | _entries(batch, wanted, tag, resources.clusters))
            try:
                array, place = _submit_array(
                    order, tag, sweep.name, root, plugins, resources, after
                )
            except _Full as full:  # Only accounting knows a user's limit, so find it by halving.
                size = len(batch) // 2
                reason = str(full)
                continue
            result.submitted |= _entries(batch, wanted, array)
            known |= _entries(batch, wanted, array, place)
            files.write_json(record, known)
            del packs[: len(batch)]
            room -= len(batch)
            lanes.add(array, len(batch), after)
            resources = resources.on(place)  # A job can wait only for those of its own cluster.
    result.remaining = [name for name in result.remaining if name not in result.submitted]
    if result.remaining:
        result.message = (
            f"The queue has no room for {len(result.remaining)} more ({reason}). "
            "Run the same command again when some jobs have ended."
        )
    return result


def _survey(sweep: Sweep, root: Path, known: dict[str, str]) -> Submission:
    """Which runs need a job, and which cannot be given one."""
    queued = cluster.live(known.values())
    left = unfinished(sweep, root)
    result = Submission()
    for name in sweep.runs:
        if known.get(name) in queued:
            continue
        status = RunFolder(root / name).status()
        if status.state == "running" and (obstacle := locks.obstacle(root / name)):
            result.skipped[name] = obstacle
        elif name in left:
            result.remaining.append(name)
        elif status.state not in ("done", "diverged"):
            result.skipped[name] = status.message
    return result


def _packs_to_submit(
    sweep: Sweep, root: Path, resources: Resources, wanted: set[str]
) -> list[list[str]]:
    """The packs that hold a `wanted` run, without any run that another job has."""
    elsewhere = unfinished(sweep, root).keys() - wanted
    packs = [[name for name in pack if name not in elsewhere] for pack in resources.packs(sweep)]
    return packs_left(packs, wanted, root)


def _entries(
    batch: list[list[str]], wanted: set[str], array: str, place: str | None = None
) -> dict[str, str]:
    """The job of each wanted run in an array's packs, as `cluster.record_of` has it."""
    jobs = [f"{array}_{i}" for i in range(len(batch))] if len(batch) > 1 else [array]
    return {
        name: f"{job};{place}" if place else job
        for pack, job in zip(batch, jobs, strict=True)
        for name in pack
        if name in wanted
    }


def _submit_array(
    order: dict[str, Any],
    tag: str,
    name: str,
    root: Path,
    plugins: list[str],
    resources: Resources,
    after: str | None,
) -> tuple[str, str | None]:
    """The array's id, and its cluster if Slurm names one. It waits for the array `after`."""
    orders = root / "slurm" / f"{tag.removeprefix('tempdiv-')}.json"
    files.write_json(orders, order | {"device": resources.device, "pack": resources.pack})
    jobs = order["jobs"]
    is_array = len(jobs) > 1  # A cluster may allow no arrays.
    step = ["srun", "--unbuffered", f"--cpus-per-task={resources.cpus}"]
    step += [sys.executable, "-Pum", __name__, str(orders), *plugins]
    options = {
        "job-name": f"tempdiv-{name}",
        "comment": tag,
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
        answer = cluster.ask("sbatch", "--parsable", "--requeue", *flags, *resources.options)
    except OSError as error:
        reason = " ".join(str(error).split())
        if _NO_ANSWER.search(reason):
            raise _unconfirmed(reason) from None
        if _is_full(reason):
            orders.unlink()
            raise _Full(reason) from None
        raise InputError(f"Slurm refused the jobs: {reason}\nCheck the Slurm flags.") from None
    # A site's wrapper may print more.
    match = re.search(r"^(\d+)(?:;(\S+))?$", answer, re.MULTILINE)
    if not match:
        raise _unconfirmed(f"sbatch gave no job id, but: {answer.strip()}")
    array, named_cluster = match.groups()
    return array, named_cluster if resources.clusters else None


def _unconfirmed(reason: str) -> OSError:
    return OSError(
        f"Slurm has not confirmed the jobs, but may have queued them ({reason}). "
        "Run the same command again in a few minutes: it submits only those that are missing."
    )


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


def _work(orders: Path, plugins: list[str], index: int) -> str | None:
    """One job. The runs' folders hold their progress, so a requeued job is the same call again."""
    try:
        with signals.deferred():
            from tempdiv.devices.startup import use_all_cores

            order = files.read_json(orders)
            root = orders.parent.parent
            hardware.choose(order["device"])  # The login node's JAX_PLATFORMS may be another.
            use_all_cores()
            load_plugins(*plugins)
            runs = {name: Config.stored(fields) for name, fields in order["jobs"][index].items()}
            try:
                here = Hardware.here(order["device"])
            except InputError as error:
                for name, config in runs.items():
                    if has_work(RunFolder(root / name), config):
                        record_failure(root / name, config, str(error))
                raise
            print(f"Training on {here}.")
            log = _logger(root, order.get("tensorboard"))
            failures = {}
            for pack in plan(runs, here, order["pack"]):
                failures |= carry_out({root / name: runs[name] for name in pack}, on_metrics=log)
            return "\n".join(f"{path}: {cause}" for path, cause in failures.items()) or None
    except signals.Interrupted as stop:
        os._exit(128 + stop.signal)


def _logger(root: Path, logs: dict[str, str] | None) -> Callable[[Path, dict[str, Any]], None]:
    """What logs a job's runs for TensorBoard, under the names that a local sweep gives them."""
    if logs is None:
        return lambda run, row: None
    board = Board(logs["folder"])
    return lambda run, row: board.update(run, str(logs["name"] / run.relative_to(root)))


if __name__ == "__main__":
    sys.exit(_work(Path(sys.argv[1]), sys.argv[2:-1], int(sys.argv[-1])))
