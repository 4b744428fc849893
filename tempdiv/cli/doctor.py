"""`tempdiv doctor`."""

from typing import Any

import typer

import tempdiv
from tempdiv.text import warn

from .output import AsJson, print_json, print_table


def doctor(as_json: AsJson = False) -> None:
    """Check that this machine computes correctly.

    It compares a training step, a rollout and the references with NumPy's float64, and times a
    step.

    Example: tempdiv doctor --device gpu
    """
    tempdiv.use_all_cores()
    from tempdiv.runs.doctor import describe, examine

    machine = describe()
    if not as_json:
        _print_machine(machine)
    warn("Comparing with float64 values from the host. This can take a minute.")
    found = examine()
    if as_json:
        print_json(machine | found)
    else:
        _print_checks(found)
    if not found["ok"]:
        wrong = ", ".join(dict.fromkeys(x["name"] for x in found["checks"] if not x["ok"]))
        warn(f"Error: these differ from the host's values: {wrong}. Do not trust this setup.")
        raise typer.Exit(1)


def _print_machine(machine: dict[str, Any]) -> None:
    print(f"Platform: {machine['platform']}, with the {machine['tuning']} tuning")
    print("Devices:", ", ".join(machine["devices"]))
    print("Versions:", ", ".join(f"{name} {x}" for name, x in machine["versions"].items()))
    print(f"Matrix products under --precision fp32: {machine['arithmetic']}\n", flush=True)


def _print_checks(found: dict[str, Any]) -> None:
    rows = [
        (x["name"], x["arithmetic"], f"{x['error']:.1e}", f"{x['tolerance']:.0e}", verdict)
        for x in found["checks"]
        for verdict in ["ok" if x["ok"] else "MISMATCH"]
    ]
    print_table(["check", "arithmetic", "relative error", "tolerance", "result"], rows)
    print(f"\nA step of a small model takes {1000 * found['step_seconds']:.2f} ms.")
