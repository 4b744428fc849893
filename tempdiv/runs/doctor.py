"""Whether this machine computes correctly: what `tempdiv doctor` checks.

The expected values are float64, from NumPy on the host. They share only their inputs with the code
that they check: weights, sequences and noise.
"""

import dataclasses
import platform
import time
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from tempdiv import bayes, training
from tempdiv.devices import spreading
from tempdiv.devices.precision import arithmetic
from tempdiv.devices.programs import overlapping
from tempdiv.devices.tunings import tuning
from tempdiv.processes import Sequence
from tempdiv.runs.experiment import experiment as make_experiment
from tempdiv.store import header
from tempdiv.training import Experiment, TrainState, batches
from tempdiv.training.experiment import Trained

Check = dict[str, Any]
Inputs = Float[np.ndarray, "B K D"]
Labels = Float[np.ndarray, "B K"]

_TOLERANCES = {"float32": 2e-4, "tf32": 2e-2, "bfloat16": 2e-1}
_TIMED_STEPS = 50
_PROMPT = 8
_RATE = 3e-3
_NOISE_VAR = 0.25
# GELU, since rounding can move a ReLU across its kink, where the gradient jumps.
_MODEL = {"block_style": "gpt2", "head_type": "gaussian", "num_blocks": 2}
_TRAINING = {"R": 100, "batch_size": 16, "learning_rate": _RATE, "warmup_fraction": 0}


def describe() -> dict[str, Any]:
    """The devices in use, and the software."""
    return {
        "platform": jax.default_backend(),
        "devices": [f"{device.id}: {device.device_kind}" for device in jax.local_devices()],
        "tuning": tuning().name,
        "arithmetic": arithmetic("fp32"),
        "versions": {"python": platform.python_version(), **header.versions()},
    }


def examine(precision: str = "fp32") -> dict[str, Any]:
    """The `checks`, whether all are `ok`, and `step_seconds`.

    Coarse arithmetic could hide a small fault, so the model is then checked in true float32 too.
    """
    checks, seconds = _check_model(precision)
    if arithmetic(precision) != "float32":
        checks += _check_model("highest")[0]
    checks += _check_references()
    return {"checks": checks, "step_seconds": seconds, "ok": all(check["ok"] for check in checks)}


def _check_model(precision: str) -> tuple[list[Check], float]:
    experiment = make_experiment("small", precision=precision, **_MODEL, **_TRAINING)
    key, rng = jax.random.key(0), np.random.default_rng(0)

    def draw(path: tuple, like: jax.ShapeDtypeStruct) -> np.ndarray:
        """A new model's zero biases and flat attention would hide faults in both."""
        is_scale = jax.tree_util.keystr(path).endswith(".scale")
        return rng.normal(float(is_scale), 0.1, like.shape).astype(np.float32)

    drawn = jax.tree.map_with_path(draw, eqx.filter_eval_shape(experiment.make_model, key))
    state = training.init(dataclasses.replace(experiment, make_model=Trained(drawn)), key)

    steps = overlapping(_steps)
    after = steps(experiment, key, state, jnp.int32(1))
    batch, rolled, noise = _double(_sequences(experiment, key, state.model, after.tasks))
    model, moved = _double(state.model), _double(after.model)
    grads = jax.tree.map(lambda x: x / 0.1, _double(after.opt_state.mu))  # Adam's first mean.
    flat = _flatten(grads)
    mean, variance = _predict(model, batch.xs, rolled)
    errors = {
        "loss": _error(after.loss, _loss(model, batch.xs, batch.ys)),
        "gradient": _gradient_error(model, grads, batch.xs, batch.ys),
        "update": _error(_flatten(model) - _flatten(moved), _RATE * flat / (abs(flat) + 1e-8)),
        "rollout": _error(rolled[:, _PROMPT:], (mean + np.sqrt(variance) * noise)[:, _PROMPT:]),
    }

    start = time.perf_counter()
    jax.block_until_ready(steps(experiment, key, state, jnp.int32(_TIMED_STEPS)))
    seconds = (time.perf_counter() - start) / _TIMED_STEPS
    return _judge(errors, arithmetic(precision)), seconds


def _check_references() -> list[Check]:
    rng = np.random.default_rng(0)
    tasks, xs = rng.normal(size=(8, 4)), rng.normal(size=(8, 16, 4))
    ys = np.einsum("bkd,bd->bk", xs, tasks) + _NOISE_VAR**0.5 * rng.normal(size=(8, 16))
    given = [x.astype(np.float32) for x in (xs, ys, tasks)]
    computed = _references(*given)

    xs, ys, tasks = _double(given)
    expected = {name: np.zeros_like(ys) for name in ("ridge", "dMMSE", "least squares")}
    for i, k in np.ndindex(ys.shape):
        x, y = xs[i, :k], ys[i, :k]
        misfits = np.sum((y - tasks @ x.T) ** 2, axis=1) / (2 * _NOISE_VAR)
        chances = np.exp(misfits.min() - misfits)
        fits = {
            "ridge": np.linalg.solve(x.T @ x + _NOISE_VAR * np.eye(4), x.T @ y),
            "dMMSE": chances @ tasks / chances.sum(),
            "least squares": np.linalg.pinv(x) @ y,
        }
        for name, fit in fits.items():
            expected[name][i, k] = xs[i, k] @ fit
    errors = {name: _error(computed[name], expected[name]) for name in expected}
    return _judge(errors, "float32")


@spreading.together
def _steps(
    experiment: Experiment, key: PRNGKeyArray, state: TrainState, count: Int[Array, ""]
) -> TrainState:
    def update(t: Int[Array, ""], state: TrainState) -> TrainState:
        return training.step(experiment, key, state, t)

    return jax.lax.fori_loop(0, count, update, state)


@eqx.filter_jit
def _sequences(
    experiment: Experiment, key: PRNGKeyArray, model: Any, tasks: Float[Array, "M D"]
) -> tuple[Sequence, Float[Array, "B K"], Float[Array, "B K"]]:
    """The first batch, a rollout on each of its inputs, and the noise of each of its labels."""

    def one(i: Int[Array, ""]) -> tuple[Sequence, Array, Array]:
        drawn = batches.sequence(experiment, key, tasks, 0, i)
        rollout_key = jax.random.fold_in(key, i)
        keys = jax.vmap(jax.random.fold_in, (None, 0))(rollout_key, jnp.arange(len(drawn.xs)))
        noise = jax.vmap(lambda label_key: jax.random.normal(label_key, (), jnp.float32))(keys)
        return drawn, model.rollout(rollout_key, drawn.xs, drawn.ys[:_PROMPT]), noise

    return jax.vmap(one)(jnp.arange(experiment.batch_size))


@jax.jit
def _references(xs: Inputs, ys: Labels, tasks: Float[np.ndarray, "M D"]) -> dict[str, Array]:
    return {
        "ridge": jax.vmap(lambda x, y: bayes.ridge(x, y, _NOISE_VAR))(xs, ys),
        "dMMSE": jax.vmap(lambda x, y: bayes.dmmse(x, y, tasks, _NOISE_VAR))(xs, ys),
        "least squares": jax.vmap(bayes.least_squares)(jnp.asarray(xs), jnp.asarray(ys)),
    }


def _predict(model: Any, xs: Inputs, ys: Labels) -> tuple[Labels, Labels]:
    """The transformer's mean and variance for each label. Of `model` only the weights are used."""

    def linear(layer: Any, x: np.ndarray) -> np.ndarray:
        return x @ layer.weight + layer.bias

    def norm(layer: Any, x: np.ndarray) -> np.ndarray:
        centred = x - x.mean(-1, keepdims=True)
        return centred / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * layer.scale + layer.shift

    size, length = len(xs), 2 * xs.shape[1]
    tokens = np.zeros((size, length, xs.shape[2] + 1))
    tokens[:, ::2, 1:] = xs
    tokens[:, 1::2, 0] = ys
    x = linear(model.embedding, tokens) + model.positions
    for block in model.blocks:
        qkv = linear(block.attention.qkv, norm(block.attention_norm, x))
        by_head = qkv.reshape(size, length, 3, block.attention.num_heads, -1)
        q, k, v = by_head.transpose(2, 0, 3, 1, 4)
        scores = np.exp(q @ k.swapaxes(2, 3) / np.sqrt(q.shape[3])) * np.tri(length)
        mixed = scores / scores.sum(-1, keepdims=True) @ v
        x = x + linear(block.attention.out, mixed.swapaxes(1, 2).reshape(x.shape))
        h = linear(block.mlp_in, norm(block.mlp_norm, x))
        gelu = h / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * h * (1 + 0.044715 * h * h)))
        x = x + linear(block.mlp_out, gelu)
    outputs = linear(model.readout, norm(model.norm, x))[:, ::2]
    return outputs[..., 0], np.logaddexp(0, outputs[..., 1]) + 1e-6


def _loss(model: Any, xs: Inputs, ys: Labels) -> float:
    mean, variance = _predict(model, xs, ys)
    return float(np.mean(np.log(2 * np.pi * variance) + (ys - mean) ** 2 / variance) / 2)


def _gradient_error(model: Any, grads: PyTree, xs: Inputs, ys: Labels) -> float:
    """The worst array's relative error, from finite differences of the loss.

    The slope along an array's gradient checks its length. Along a standard normal direction, the
    slope's error is about the length of the gradient's.
    """
    rng = np.random.default_rng(0)
    base = _loss(model, xs, ys)
    errors = []
    arrays, structure = jax.tree.flatten(model)
    for i, grad in enumerate(jax.tree.leaves(grads)):
        length = np.linalg.norm(grad) + 1e-30
        for direction in (grad / length, rng.normal(size=grad.shape)):
            nudged = [*arrays[:i], arrays[i] + 1e-9 * direction, *arrays[i + 1 :]]
            slope = (_loss(jax.tree.unflatten(structure, nudged), xs, ys) - base) / 1e-9
            errors.append(abs(np.sum(grad * direction) - slope) / length)
    return float(np.max(errors))


def _judge(errors: dict[str, float], arithmetic: str) -> list[Check]:
    tolerance = _TOLERANCES[arithmetic]
    return [
        {
            "name": name,
            "arithmetic": arithmetic,
            "error": error,
            "tolerance": tolerance,
            "ok": error <= tolerance,
        }
        for name, error in errors.items()
    ]


def _error(computed: Any, expected: Any) -> float:
    return float(np.linalg.norm(_double(computed) - expected) / np.linalg.norm(expected))


def _double(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda x: np.asarray(x, np.float64), tree)


def _flatten(tree: PyTree) -> Float[np.ndarray, " n"]:
    return np.concatenate([x.ravel() for x in jax.tree.leaves(tree)])
