"""tempdiv's training step and rollouts, beside the plain baseline and the matrix-product rate.

python benchmarks/speed.py [--repeats N] [--pack N] [--csv FILE] [RACE ...]

The races are paper, small, classes, seeds, rollouts, markov, markov-rollouts, mixers,
mixer-rollouts, packs and paper-packs.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from plain import Plain, weights_of
from race import Contender, Lap, command_rollouts, command_steps, packed_steps, race, show, timed

import tempdiv
from tempdiv import training
from tempdiv.devices.hardware import Hardware
from tempdiv.models.blocks import MIXERS
from tempdiv.store.csv_files import write_csv
from tempdiv.training import batches


def to_fill(count: int) -> int:
    """A count of steps or rollouts that keeps a CPU busy would leave an accelerator idle."""
    return count if (jax.default_backend() == "cpu") else 16 * count


def tempdiv_rollouts(preset: str, count: int, **settings: Any) -> Lap:
    tempdiv.use_all_cores()
    return command_rollouts(preset, to_fill(count), **settings)


def plain_steps(preset: str, num_steps: int, seeds: int = 1, **settings: Any) -> Lap:
    experiment, plain, weights, tasks = _plain_start(preset, **settings)
    adam = optax.adam(1e-3)
    num_steps = to_fill(num_steps)

    def update(carry: Any, key: jax.Array) -> tuple[Any, None]:
        weights, state = carry
        indices = jnp.arange(experiment.batch_size)
        batch = jax.vmap(lambda i: batches.sequence(experiment, key, tasks, 0, i))(indices)
        updates, state = adam.update(jax.grad(plain.loss)(weights, batch.xs, batch.ys), state)
        return (optax.apply_updates(weights, updates), state), None

    def train(weights: Any, key: jax.Array) -> Any:
        return jax.lax.scan(update, (weights, adam.init(weights)), jax.random.split(key, num_steps))

    keys = jax.random.split(jax.random.key(0), seeds)
    run = jax.jit(train if seeds == 1 else jax.vmap(train, (None, 0)))
    return timed(lambda: run(weights, keys[0] if seeds == 1 else keys), seeds * num_steps)


def plain_rollouts(preset: str, count: int) -> Lap:
    experiment, plain, weights, _ = _plain_start(preset)
    posed, length = experiment.posed, experiment.process.num_examples
    count = to_fill(count)

    def fit(weights: Any, key: jax.Array) -> jax.Array:
        input_key, label_key = jax.random.split(key)
        xs = posed.draw_inputs(input_key, length)
        return posed.estimate_task(xs, plain.rollout(weights, label_key, xs, posed.prompt().ys))

    run, keys = jax.jit(jax.vmap(fit, (None, 0))), jax.random.split(jax.random.key(0), count)
    return timed(lambda: run(weights, keys), count)


def products(flops: float, count: int = 4) -> Lap:
    """The time that `flops` would take as large matrix products: on a CPU, in NumPy's BLAS."""
    size = 2048 if (jax.default_backend() == "cpu") else 8192
    x = np.random.default_rng(0).random((size, size), np.float32)
    if jax.default_backend() != "cpu":
        x = jnp.asarray(x)
    return timed(lambda: [x @ x for _ in range(count)], count * 2 * size**3 / flops)


def step_flops(preset: str) -> float:
    """In the matrix products of the plain step: a forward pass, and twice that backward."""
    c = tempdiv.configure(preset)
    tokens, width = 2 * c.num_examples, c.embed_size
    per_token = c.num_blocks * width * (4 * width + 2 * c.mlp_size + 2 * tokens)
    return 3 * 2 * c.batch_size * tokens * per_token


def _plain_start(preset: str, **settings: Any) -> tuple[Any, Plain, Any, jax.Array]:
    experiment = tempdiv.experiment(preset, **settings)
    state = training.init(experiment, jax.random.key(0))
    shape = experiment.make_model
    plain = Plain(shape.num_heads, shape.head, shape.positions == "rope")
    return experiment, plain, weights_of(state.model), state.tasks


RACES: dict[str, dict[str, Contender]] = {
    "paper": {
        "tempdiv": partial(command_steps, "paper", seconds=2),
        "plain": partial(plain_steps, "paper", num_steps=2),
        "matrix products": partial(products, step_flops("paper")),
    },
    "small": {
        "tempdiv": partial(command_steps, "small", seconds=2),
        "plain": partial(plain_steps, "small", num_steps=150),
    },
    "classes": {
        "tempdiv": partial(command_steps, "small-classes", seconds=2),
        "plain": partial(plain_steps, "small-classes", num_steps=300),
    },
    "seeds": {
        "tempdiv": partial(command_steps, "small", seconds=3, seeds=8),
        "plain": partial(plain_steps, "small", num_steps=30, seeds=8),
    },
    "rollouts": {
        "tempdiv": partial(tempdiv_rollouts, "paper-pmc", 512),
        "plain": partial(plain_rollouts, "paper-pmc", 8),
    },
    # At the preset's batch of 128, each of the baseline's attention arrays would take 2 GB.
    "markov": {
        "tempdiv": partial(command_steps, "full-markov", seconds=2, batch_size=16),
        "plain": partial(plain_steps, "full-markov", num_steps=1, batch_size=16),
    },
    "markov-rollouts": {
        "tempdiv": partial(tempdiv_rollouts, "full-markov", 32),
        "plain": partial(plain_rollouts, "full-markov", 1),
    },
    "mixers": {x: partial(command_steps, "small", seconds=2, mixer=x) for x in MIXERS},
    "mixer-rollouts": {x: partial(tempdiv_rollouts, "small", 64, K=1024, mixer=x) for x in MIXERS},
}


def packs(preset: str, count: int, plain_length: int) -> dict[str, Contender]:
    """The time of one run's step: in a pack, with `--seeds`, alone, and in the vmapped baseline."""
    seconds = max(3, count / 16)  # Long enough for a large pack to be measured several times.
    return {
        f"pack of {count}": partial(packed_steps, preset, seconds, count),
        "as seeds": partial(command_steps, preset, seconds, seeds=count),
        "alone": partial(command_steps, preset, 2),
        "plain": partial(plain_steps, preset, plain_length, seeds=count),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("races", nargs="*", default=[*RACES, "packs"])
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--pack", type=int, default=8, help="The runs in a pack.")
    parser.add_argument("--csv", type=Path, help="Write the times to this table too.")
    arguments = parser.parse_args()
    races = RACES | {"packs": packs("small", arguments.pack, 30)}
    races["paper-packs"] = packs("paper", arguments.pack, 2)
    print(Hardware.probed().kind, flush=True)
    rows = []
    for name in arguments.races:
        show(name, results := race(races[name], arguments.repeats))
        first, *_ = results.values()
        for contender, result in results.items():
            ratio = result.seconds / first.seconds
            rows.append({"race": name, "contender": contender, **result._asdict(), "ratio": ratio})
    if arguments.csv:
        write_csv(pd.DataFrame(rows), arguments.csv)


if __name__ == "__main__":
    main()
