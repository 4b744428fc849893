"""tempdiv's training step beside a script in PyTorch, at several shapes.

python benchmarks/pytorch.py [--repeats N] [--csv FILE] [SHAPE ...]

The script trains the model of `examples/pytorch_model.py`, with fused attention and fused Adam,
eager and under `torch.compile`. It only trains, while tempdiv also evaluates and saves.

On a GPU both multiply in TF32, and the compiled script replays its whole step as one CUDA graph.
"""

import argparse
import importlib
import random
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from race import Lap, command_steps, race, show

import tempdiv
from tempdiv.devices.hardware import Hardware
from tempdiv.store.csv_files import write_csv

_SIZES = ["num_blocks", "embed_size", "mlp_size", "num_heads", "batch_size", "num_examples"]
_SECONDS = 1.5


def drawn(seed: int) -> list[int]:
    """A shape that tempdiv was not tuned to."""
    choose = random.Random(seed).choice
    width = choose([48, 96, 160, 192])
    model = [choose([2, 3, 4, 6]), width, width * choose([1, 2, 4]), choose([2, 4, 8])]
    return [*model, choose([24, 48, 96]), choose([12, 24, 48, 100])]


SHAPES = {
    **{x: [getattr(tempdiv.configure(x), size) for size in _SIZES] for x in ("small", "paper")},
    "short": [2, 64, 64, 4, 256, 8],
    "wide": [4, 256, 1024, 8, 64, 40],
    "drawn-1": drawn(1),
    "drawn-2": drawn(2),
}


def pytorch_steps(device: str, compiled: bool, **settings: Any) -> Lap:
    import torch

    torch.distributions.Distribution.set_default_validate_args(False)
    config = tempdiv.configure("small", **settings)
    sys.path.append(str(Path(__file__).parent.parent / "examples"))
    torch.backends.cuda.matmul.allow_tf32 = True
    is_graphed = compiled and device == "cuda"
    model = importlib.import_module("pytorch_model").Transformer(config).to(device)
    optimiser = torch.optim.Adam(model.parameters(), 1e-4, fused=True, capturable=is_graphed)
    tasks = torch.randn(config.num_tasks, config.task_dim, device=device)

    def mean_loss(xs: torch.Tensor, ys: torch.Tensor) -> torch.Tensor:
        return -model(xs, ys).log_prob(ys).mean()

    loss = torch.compile(mean_loss) if compiled else mean_loss

    def step() -> None:
        chosen = tasks[torch.randint(len(tasks), [config.batch_size], device=device)]
        xs = torch.randn(config.batch_size, config.num_examples, config.task_dim, device=device)
        clean = torch.einsum("bkd,bd->bk", xs, chosen)
        optimiser.zero_grad()
        loss(xs, clean + config.noise_var**0.5 * torch.randn_like(clean)).backward()
        optimiser.step()

    take_step = as_cuda_graph(step) if is_graphed else step

    def lap() -> float:
        began, steps = time.perf_counter(), 0
        while time.perf_counter() - began < _SECONDS:
            take_step()
            steps += 1
        torch.get_device_module(device).synchronize()
        return (time.perf_counter() - began) / steps

    return lap


def as_cuda_graph(step: Callable[[], None]) -> Callable[[], None]:
    """The same step, launched at once. PyTorch can only record it after a few on another stream."""
    import torch

    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()

    def replay(holds_the_tensors: object = step) -> None:
        graph.replay()

    return replay


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--csv", type=Path, help="Write the times to this table too.")
    arguments = parser.parse_args()
    hardware = Hardware.probed()
    device = "cuda" if hardware.platform == "gpu" else "cpu"
    print(hardware.kind, flush=True)
    rows = []
    for name in arguments.shapes:
        sizes = dict(zip(_SIZES, SHAPES[name], strict=True))
        contenders = {
            "tempdiv": partial(command_steps, "small", _SECONDS, **sizes),
            "eager": partial(pytorch_steps, device, False, **sizes),
            "compiled": partial(pytorch_steps, device, True, **sizes),
        }
        show(name, results := race(contenders, arguments.repeats))
        seconds = {contender: result.seconds for contender, result in results.items()}
        ratio = min(seconds["eager"], seconds["compiled"]) / seconds["tempdiv"]
        rows.append({"shape": name, **sizes, **seconds, "ratio": ratio})
    if arguments.csv:
        write_csv(pd.DataFrame(rows), arguments.csv)


if __name__ == "__main__":
    main()
