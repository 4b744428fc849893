"""The same model, written the obvious way: the baseline for speed, and the tests' second opinion.

One example under `vmap`, layers under `scan`, a full forward pass per rollout step, one device.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from tempdiv.distributions import AbstractPrediction
from tempdiv.models import AbstractHead, Transformer

Weights = dict


def weights_of(model: Transformer) -> Weights:
    """A transformer's arrays (or its gradient's), with the blocks stacked."""
    blocks = [
        {
            "norm_1": (block.attention_norm.scale, block.attention_norm.shift),
            "qkv": tuple(jnp.split(block.attention.qkv.weight, 3, axis=1)),
            "out": block.attention.out.weight,
            "norm_2": (block.mlp_norm.scale, block.mlp_norm.shift),
            "mlp_1": (block.mlp_in.weight, block.mlp_in.bias),
            "mlp_2": (block.mlp_out.weight, block.mlp_out.bias),
        }
        for block in model.blocks
    ]
    return {
        "embedding": model.embedding.weight,
        "positions": model.positions,
        "blocks": jax.tree.map(lambda *xs: jnp.stack(xs), *blocks),
        "norm": (model.norm.scale, model.norm.shift),
        "readout": (model.readout.weight, model.readout.bias),
    }


class Plain:
    def __init__(self, num_heads: int, head: AbstractHead):
        self.num_heads, self.head = num_heads, head

    def predict(
        self, weights: Weights, xs: Float[Array, "K D"], ys: Float[Array, " K"]
    ) -> AbstractPrediction:
        tokens = jnp.zeros((2 * len(xs), xs.shape[1] + 1)).at[::2, 1:].set(xs).at[1::2, 0].set(ys)
        x = tokens @ weights["embedding"] + weights["positions"][: len(tokens)]
        x, _ = jax.lax.scan(lambda x, w: (self._block(w, x), None), x, weights["blocks"])
        return self.head(_affine(*weights["readout"], _norm(*weights["norm"], x))[::2])

    def loss(self, weights: Weights, xs: Float[Array, "B K D"], ys: Float[Array, "B K"]) -> Array:
        return jax.vmap(lambda xs, ys: self.predict(weights, xs, ys).loss(ys))(xs, ys).mean()

    def rollout(
        self, weights: Weights, key: PRNGKeyArray, xs: Float[Array, "K D"], prompt: Array
    ) -> Float[Array, " K"]:
        def extend(k: Array, ys: Array) -> Array:
            prediction = jax.tree.map(lambda x: x[k], self.predict(weights, xs, ys))
            return ys.at[k].set(prediction.sample(jax.random.fold_in(key, k)))

        ys = jnp.zeros(len(xs)).at[: len(prompt)].set(prompt)
        return jax.lax.fori_loop(len(prompt), len(xs), extend, ys)

    def _block(self, w: Weights, x: Float[Array, "T E"]) -> Float[Array, "T E"]:
        normal = _norm(*w["norm_1"], x)
        q, k, v = ((normal @ part).reshape(len(x), self.num_heads, -1) for part in w["qkv"])
        scores = jnp.einsum("qhd,khd->hqk", q, k) / q.shape[-1] ** 0.5
        attention = jax.nn.softmax(jnp.where(jnp.tri(len(x), dtype=bool)[None], scores, -jnp.inf))
        x += jnp.einsum("hqk,khd->qhd", attention, v).reshape(x.shape) @ w["out"]
        return x + _affine(*w["mlp_2"], jax.nn.relu(_affine(*w["mlp_1"], _norm(*w["norm_2"], x))))


def _affine(weight: Array, bias: Array, x: Array) -> Array:
    return x @ weight + bias[None]


def _norm(scale: Array, shift: Array, x: Array) -> Array:
    normal = (x - x.mean(1, keepdims=True)) / jnp.sqrt(x.var(1, keepdims=True) + 1e-5)
    return normal * scale[None] + shift[None]
