"""Which general settings rule each other out. A part's own rules are in its spec's `check`."""

from collections.abc import Callable
from typing import Any

from tempdiv.config.general import MOST_MEMORY_TASKS
from tempdiv.config.registry import PARTS, flag
from tempdiv.config.stack import Stack
from tempdiv.config.values import check_rollout_length
from tempdiv.errors import InputError


def settle_length(stack: Stack) -> None:
    values = stack.values
    if (
        values.get("extended_from")
        and stack.layer_of["num_steps"] > stack.layer_of["extended_from"]
    ):
        del values["extended_from"]
    if max(values.get("extended_from") or [0]) >= values["num_steps"]:
        stack.drop("extended_from", "num_steps", "give a longer run")
    kind, _, steps = (values.get("keep_checkpoints") or "").partition(":")
    if kind == "at":
        last_kept = int(steps.split(",")[-1])
        if last_kept > values["num_steps"]:
            stack.drop("keep_checkpoints", "num_steps", "give steps within the run")


def check_phase_lengths(values: dict[str, Any]) -> None:
    """Refuse a phase's own K if the model, frozen sequences or a measurement cannot have it."""
    longest = values["num_examples"]
    has_snapshots = values.get("pmc_period") or values.get("pmc_window")
    for number, phase in enumerate(values["phase"], 1):
        if (length := phase.get("num_examples", longest)) > longest:
            remedy = "give the run that K, since it is the most that its model reads"
        elif length != longest and values.get("sequences_per_task"):
            remedy = "leave out --sequences-per-task, whose frozen sequences have one length"
        elif length < (values.get("pmc_length") or longest) and length < longest and has_snapshots:
            remedy = f"give a --pmc-length of at most {length}"
        elif length <= (values.get("delta_tail_start") or 0):
            remedy = f"give a --delta-tail-start below {length}"
        else:
            continue
        raise InputError(f"phase {number} has K = {length}, and the run has {longest}: {remedy}.")


def settle_data(stack: Stack) -> None:
    values = stack.values
    if values.get("init_from") and values.get("init_scale"):
        stack.drop("init_scale", "init_from", "start from new weights")
    values["reweight"] = values.get("reweight") or None
    for name in ("zipf", "ema"):
        if values.get(name) == 0 and not stack.is_plugins(name):
            del values[name]
    if values["task_diversity"] == "inf":
        stack.drop("zipf", "task_diversity", "give a finite M")
        if values["nonstat"] != "none":
            remedy = "give a finite M, since only a set can drift"
            stack.drop("nonstat", "task_diversity", remedy)
            stack.set("nonstat", "none", stack.layer_of["task_diversity"])
        stack.drop("sequences_per_task", "task_diversity", "give a finite M")
    if values["nonstat"] != "none":
        remedy = "keep the tasks stationary with --nonstat none"
        stack.drop("sequences_per_task", "nonstat", remedy)
    elif not values.get("phase"):
        stack.drop("moving_tasks", "nonstat", "give a drift, such as --R 100")
    num_moving = values.get("moving_tasks", 0)
    if not values.get("phase") and num_moving > float(values["task_diversity"]):
        raise InputError(
            f"--moving-tasks is {values['moving_tasks']}, of a set of "
            f"{values['task_diversity']}: give at most --task-diversity (--M)."
        )


def settle_measuring(stack: Stack) -> None:
    _settle_snapshots(stack)
    if stack.values.get("delta_tail_start", 0) >= stack.values["num_examples"]:
        stack.drop("delta_tail_start", "num_examples", "give a position below K")
    _settle_memory(stack)
    if stack.values.get("train") is False:
        stack.layer_of["train"] = stack.depth  # Training instead would be no small change.
        _needs(stack, "train", "process", lambda spec: spec.offers("posteriors"))


def _settle_snapshots(stack: Stack) -> None:
    values = stack.values
    for name in filter(values.get, ["pmc_period", "pmc_window"]):
        _needs(stack, name, "head_type", lambda spec: spec.samples)
        _needs(stack, name, "process", lambda spec: spec.offers("estimate_task"))
    if values.get("pmc_window") and values["pmc_window"][0] > values["num_steps"]:
        stack.drop("pmc_window", "num_steps", "start it before the run ends")
    if values.get("pmc_period") or values.get("pmc_window"):
        num_examples = values["num_examples"]
        length = values.setdefault("pmc_length", num_examples)
        check_rollout_length("--pmc-length", length, values.get("task_dim") or 0, num_examples)
    else:
        values["pmc_period"] = 0
        causes = ["pmc_period", "head_type", "process"]
        stack.layer_of["pmc_period"] = max(stack.layer_of.get(cause, 0) for cause in causes)
        for name in ["pmc_rollouts", "pmc_length"]:
            stack.drop(name, "pmc_period", "give a --pmc-period or a --pmc-window")
        values["pmc_rollouts"] = None


def _settle_memory(stack: Stack) -> None:
    values = stack.values
    if values.get("memory_size"):
        _needs(stack, "memory_size", "process", lambda spec: spec.offers("memoriser"))
    last_phase = (values.get("phase") or [{}])[-1]
    final_size = last_phase.get("task_diversity", values["task_diversity"])
    if values.get("memory_size") and float(final_size) > MOST_MEMORY_TASKS:
        if "task_diversity" in last_phase:
            raise InputError(
                f"--memory-size does not apply, as the last phase has M = {final_size}: "
                f"leave it out, or end with an M up to {MOST_MEMORY_TASKS:,}."
            )
        stack.drop("memory_size", "task_diversity", f"give an M up to {MOST_MEMORY_TASKS:,}")


def _needs(stack: Stack, name: str, chooser: str, works: Callable[[Any], bool]) -> None:
    if works(stack.spec(chooser)):
        return
    specs = [spec for spec in PARTS[chooser].values() if works(spec)]
    if chooser == "head_type":  # Of those for these labels, the most flexible first.
        discrete = stack.needs_discrete(chooser)
        specs = [spec for spec in reversed(specs) if spec.discrete == discrete]
    parts = " or ".join(spec.name for spec in specs)
    stack.drop(name, chooser, f"use {flag(chooser)} {parts}")
