"""A decoder-only transformer (Effiezal Aswadi et al. 2026, Appendix A)."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, PyTree, Real

from tempdiv.devices.precision import model_precision
from tempdiv.distributions import AbstractPrediction
from tempdiv.errors import InputError, either
from tempdiv.models.blocks import MIXERS, Block
from tempdiv.models.heads import AbstractHead, CategoricalHead
from tempdiv.models.layers import LayerNorm, Linear, Style
from tempdiv.predictors import AbstractPredictor, draw_label
from tempdiv.processes import AbstractTokeniser
from tempdiv.processes.tokens import vocabulary

# Attention reads the whole cache, filled or not, so a rollout enlarges it as it goes. Each stage
# is compiled apart, which is what limits their number: a short one would never repay that.
_CACHE_STAGES = 4
_SHORTEST_STAGE = 16

Edit = Callable[[int, Array], ArrayLike]


class Architecture(eqx.Module):
    """The shape of a transformer. Call it with a key to make one.

    In the mixers' formulas, q, k and v are one head's query, key and value, of size d, and sums
    are over j ≤ i. A linear layer follows each mixer.

    - "softmax" divides its scores by √d.
    - "linear" gives Σⱼ φ(qᵢ)·φ(kⱼ) vⱼ / Σⱼ φ(qᵢ)·φ(kⱼ), with φ = elu + 1. Rotary positions turn
      the features in the numerator alone.
    - "gated" has Sᵢ = aᵢ Sᵢ₋₁ + kᵢ vᵢᵀ, with the forget gate aᵢ = sigmoid(w·xᵢ + b) of the input
      xᵢ. It gives Sᵢᵀ qᵢ / √d, scaled to a mean square of 1 in each head. Its q, k and v are linear
      in a causal convolution of the last four inputs, channel by channel.
    - "lstm" is one standard cell as wide as the model, with 1 added to its forget gate. Neither
      `num_heads` nor rotary positions affect it.

    Attributes:
        tokeniser: How a sequence is laid out as tokens.
        head: How the outputs are read as a prediction.
        num_examples: K, the examples in a sequence.
        num_blocks: The number of blocks.
        num_heads: The heads of each block's mixer.
        embed_size: The width of the residual stream.
        mlp_size: The width of each block's perceptron. With 0 it has none.
        dtype: That of the blocks' matrix products: "float32" or "bfloat16". Weights are float32.
        style: "plain" has ReLU, and weights uniform in ±1/√fan-in. "gpt2" has GELU, biases in the
            mixer and the embedding too, and N(0, 0.02²) weights, which are divided by √(2·blocks)
            where they write to the residual stream.
        precision: By "default" a GPU multiplies float32 matrices in TF32, and a TPU in bfloat16.
            "highest" makes every product of the model true float32, on any device.
        positions: "learned" vectors, rotary ("rope"), or "none".
        mixer: How a block's tokens read earlier ones: "softmax" or "linear" attention, a "gated"
            linear recurrence, or an "lstm".
    """

    tokeniser: AbstractTokeniser = eqx.field(static=True)
    head: AbstractHead = eqx.field(static=True)
    num_examples: int = eqx.field(static=True)
    num_blocks: int = eqx.field(static=True)
    num_heads: int = eqx.field(static=True)
    embed_size: int = eqx.field(static=True)
    mlp_size: int = eqx.field(static=True)
    dtype: str = eqx.field(static=True, default="float32")
    style: Literal["plain", "gpt2"] = eqx.field(static=True, default="plain")
    precision: Literal["default", "highest"] = eqx.field(static=True, default="default")
    positions: Literal["learned", "rope", "none"] = eqx.field(static=True, default="learned")
    mixer: Literal["softmax", "linear", "gated", "lstm"] = eqx.field(static=True, default="softmax")

    def __check_init__(self):
        labels = vocabulary(self.tokeniser)
        if labels and isinstance(self.head, CategoricalHead) and self.head.size != labels:
            raise InputError(
                f"The head predicts {self.head.size} labels, and the tokeniser has {labels}: give "
                "both one size, which in a spec is `config.vocab_size`."
            )
        if self.style not in ("plain", "gpt2"):
            raise InputError(f"style is {self.style}: give plain or gpt2.")
        if not jnp.issubdtype(jnp.dtype(self.dtype), jnp.floating):
            raise InputError(f"dtype is {self.dtype}: give float32 or bfloat16.")
        if self.precision not in ("default", "highest"):
            raise InputError(f"precision is {self.precision}: give default or highest.")
        if self.precision == "highest" and jnp.dtype(self.dtype).itemsize < 4:
            raise InputError(f"dtype is {self.dtype}: give float32 for the highest precision.")
        if self.embed_size % self.num_heads:
            raise InputError(f"embed_size is {self.embed_size}: give a multiple of num_heads.")
        if self.positions not in ("learned", "rope", "none"):
            raise InputError(f"positions is {self.positions}: give learned, rope or none.")
        if self.mixer not in MIXERS:
            raise InputError(f"mixer is {self.mixer}: give {either(MIXERS)}.")
        if self.positions == "rope" and self.embed_size % (2 * self.num_heads):
            raise InputError(f"embed_size is {self.embed_size}: rope needs heads of an even size.")

    def __call__(self, key: PRNGKeyArray) -> "Transformer":
        return Transformer(self, key=key)


class Trace(eqx.Module):
    """A forward pass, laid open.

    Attributes:
        attention: `attention[b, h, i, j]` is what token i pays to token j, in head h of block b. A
            head's output is its matrix times its values. The gated mixer's has entries of both
            signs, and so has linear attention's under rotary positions. For an LSTM it is None.
        residual: `residual[0]` is the embedding with its positions, and `residual[b + 1]` is what
            block b gives.
        prediction: What the model itself returns.
    """

    attention: Float[Array, "blocks heads tokens tokens"] | None
    residual: Float[Array, "layers tokens E"]
    prediction: AbstractPrediction


class Transformer(AbstractPredictor):
    """The shipped model, which is a stack of pre-norm blocks. `model(xs, ys)` predicts every label.

    Args:
        shape: Its sizes, mixer and head.
        key: Decides its first weights.
    """

    embedding: Linear
    positions: Float[Array, "tokens E"] | None
    blocks: list[Block]
    norm: LayerNorm
    readout: Linear
    tokeniser: AbstractTokeniser = eqx.field(static=True)
    head: AbstractHead = eqx.field(static=True)
    precision: str = eqx.field(static=True)
    most_examples: int = eqx.field(static=True)

    def __init__(self, shape: Architecture, *, key: PRNGKeyArray):
        embed_key, position_key, readout_key, *keys = jax.random.split(key, 3 + shape.num_blocks)
        tokeniser, size = shape.tokeniser, shape.embed_size
        style = Style.named(shape.style, shape.num_blocks)
        self.embedding = Linear(
            tokeniser.token_size, size, style.weights, bias=style.all_biases, key=embed_key
        )
        self.positions, rotary = None, shape.positions == "rope"
        if shape.positions == "learned":
            num_tokens = tokeniser.tokens_per_example * shape.num_examples
            self.positions = style.weights(position_key, num_tokens, size)
        sizes = size, shape.num_heads, shape.mlp_size
        self.blocks = [Block(*sizes, style, shape.dtype, rotary, shape.mixer, key=x) for x in keys]
        self.norm = LayerNorm(size)
        num_outputs = math.prod(tokeniser.label_shape) * shape.head.size
        self.readout = Linear(size, num_outputs, style.weights, bias=True, key=readout_key)
        self.tokeniser = tokeniser
        self.head = shape.head
        self.precision = shape.precision
        self.most_examples = shape.num_examples

    def __call__(self, xs: Float[Array, "K D"], ys: Real[Array, " K *label"]) -> AbstractPrediction:
        return jax.tree.map(lambda x: x[0], self.predict(xs[None], ys[None]))

    def predict(
        self, xs: Float[Array, "B K D"], ys: Real[Array, "B K *label"]
    ) -> AbstractPrediction:
        queries = slice(None, None, self.tokeniser.tokens_per_example)
        return self._read(jax.vmap(self._tokens)(xs, ys), queries)[0]

    @property
    def has_attention(self) -> bool:
        """Whether its mixer has a matrix of attention for each head."""
        return self.blocks[0].attention.has_attention

    def trace(
        self, xs: Float[Array, "K D"], ys: Real[Array, " K *label"], edit: Edit | None = None
    ) -> Trace:
        """`model(xs, ys)`, with every block's attention and residual stream at every token.

        Args:
            xs: The inputs of one sequence.
            ys: Its labels.
            edit: A function `edit(layer, residual)`, which returns the residual stream to go on
                with. `layer` is a plain number that indexes `Trace.residual`.

        Returns:
            The `Trace`, whose residual streams are the edited ones.
        """
        if np.ndim(xs) != 2:
            raise InputError(
                f"xs has shape {np.shape(xs)}: `trace` takes one sequence, of shape (K, D). For a "
                "batch, use `jax.vmap(model.trace)`."
            )
        tokens = self._tokens(xs, ys)
        everywhere, _, patterns, streams = self._forward(tokens, slice(None), None, 0, edit)
        prediction = jax.tree.map(lambda x: x[:: self.tokeniser.tokens_per_example], everywhere)
        attention = jnp.stack(patterns) if self.has_attention else None
        return Trace(attention, jnp.stack(streams), prediction)

    def ablate(
        self, heads: Iterable[tuple[int, int]] | Bool[Array, "blocks heads"]
    ) -> "Transformer":
        """A copy in which these (block, head) pairs, or those true in a mask, write nothing."""
        if not self.has_attention:
            raise InputError("An LSTM has no heads to ablate.")
        shape = len(self.blocks), self.blocks[0].attention.num_heads
        if getattr(heads, "dtype", None) == np.bool_:
            mask = jnp.asarray(heads)
            if mask.shape != shape:
                raise InputError(f"The mask of heads has shape {mask.shape}: give {shape}.")
        else:
            mask = np.zeros(shape, bool)
            for pair in heads:
                if np.shape(pair) != (2,) or tuple(pair) not in np.ndindex(shape):
                    raise InputError(
                        f"{pair} is not a head: give (block, head) pairs from (0, 0) to "
                        f"({shape[0] - 1}, {shape[1] - 1})."
                    )
                mask[tuple(pair)] = True

        def outputs(model: Transformer) -> list[Array]:
            return [block.attention.out.weight for block in model.blocks]

        rows = jnp.repeat(mask, self.readout.weight.shape[0] // shape[1], axis=1)
        kept = [jnp.where(x[:, None], 0, w) for x, w in zip(rows, outputs(self), strict=True)]
        return eqx.tree_at(outputs, self, kept)

    def rollout(
        self, key: PRNGKeyArray, xs: Float[Array, "K D"], prompt: Real[Array, " P"]
    ) -> Real[Array, " K"]:
        """As the plain rollout, but mixers keep their memory: a label costs its own tokens."""
        first = len(prompt)
        ys = jnp.pad(prompt, (0, len(xs) - first))
        is_recurrent = self.blocks[0].attention.is_recurrent
        if not (first or is_recurrent) and len(xs) <= _SHORTEST_STAGE:
            return self._short_rollout(key, xs, ys)
        stride, last = self.tokeniser.tokens_per_example, slice(-1, None)

        def emit(k: Int[ArrayLike, ""], ys: Array, prediction: AbstractPrediction) -> Array:
            return ys.at[k].set(draw_label(key, jax.tree.map(lambda x: x[0], prediction), k))

        def extend(
            k: Int[Array, ""], carry: tuple[Array, list[PyTree]]
        ) -> tuple[Array, list[PyTree]]:
            ys, caches = carry
            pair = functools.partial(jax.lax.dynamic_slice_in_dim, start_index=k - 1, slice_size=2)
            since_last_query = self.tokeniser(pair(xs), pair(ys))[1 : stride + 1]
            prediction, caches = self._read(since_last_query, last, caches, stride * (k - 1) + 1)
            return emit(k, ys, prediction), caches

        prediction, caches = self._read(self._tokens(xs, ys)[: stride * first + 1], last)
        ys = emit(first, ys, prediction)

        if is_recurrent and first + 1 < len(xs):
            return jax.lax.fori_loop(first + 1, len(xs), extend, (ys, caches))[0]
        stage = max(math.ceil(len(xs) / _CACHE_STAGES), _SHORTEST_STAGE)
        stops = [*range(len(xs), first + 1, -stage), first + 1]
        for start, stop in itertools.pairwise(reversed(stops)):
            caches = [cache.grow(stride * stop) for cache in caches]
            ys, caches = jax.lax.fori_loop(start, stop, extend, (ys, caches))
        return ys

    def _short_rollout(
        self, key: PRNGKeyArray, xs: Float[Array, "K D"], ys: Real[Array, " K"]
    ) -> Real[Array, " K"]:
        """Fill in all of `ys` in one loop, so that the blocks are compiled only once."""
        stride, every = self.tokeniser.tokens_per_example, slice(None)

        def extend(
            k: Int[Array, ""], carry: tuple[Array, list[PyTree]]
        ) -> tuple[Array, list[PyTree]]:
            ys, caches = carry
            # The first query has no tokens before it. The next step overwrites those after it.
            start = jnp.maximum(stride * (k - 1) + 1, 0)
            tokens = jax.lax.dynamic_slice_in_dim(self._tokens(xs, ys), start, stride)
            predictions, caches = self._read(tokens, every, caches, start)
            prediction = jax.tree.map(lambda x: x[stride * k - start], predictions)
            return ys.at[k].set(draw_label(key, prediction, k)), caches

        shapes = jax.eval_shape(lambda: self._read(self._tokens(xs, ys), every)[1])
        caches = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), shapes)
        return jax.lax.fori_loop(0, len(xs), extend, (ys, caches))[0]

    def _tokens(
        self, xs: Float[Array, "K D"], ys: Real[Array, " K *label"]
    ) -> Float[Array, "tokens token_size"]:
        if self.positions is not None and len(xs) > self.most_examples:
            raise InputError(
                f"A sequence of {len(xs)} examples is too long: this model reads at most "
                f"{self.most_examples}, since it has learned positions, and no vector for a later "
                "one. Train with --positions rope or --positions none."
            )
        return self.tokeniser(xs, ys)

    def _read(
        self,
        tokens: Float[Array, "*batch T token_size"],
        wanted: slice,
        caches: list[PyTree] | None = None,
        position: Int[ArrayLike, ""] = 0,
    ) -> tuple[AbstractPrediction, list[PyTree]]:
        """Predict at the `wanted` tokens, which follow the `position` tokens in `caches`."""
        return self._forward(tokens, wanted, caches, position)[:2]

    def _forward(
        self,
        tokens: Float[Array, "*batch T token_size"],
        wanted: slice,
        caches: list[PyTree] | None,
        position: Int[ArrayLike, ""],
        edit: Edit | None = None,
    ) -> tuple[AbstractPrediction, list[PyTree], list[Any], list[Array]]:
        """The one forward pass. It also gives each block's attention, and the residual streams."""
        with self._arithmetic():
            x = self.embedding(tokens)
            if self.positions is not None:
                positions = jax.lax.dynamic_slice_in_dim(self.positions, position, x.shape[-2])
                x += jnp.broadcast_to(positions, x.shape)
            x = _edited(x, 0, edit)
            new_caches, patterns, streams = [], [], [x]
            for block, cache in itertools.zip_longest(self.blocks, caches or []):
                # Nothing attends to the last block's outputs, so it computes only the wanted ones.
                is_last = len(new_caches) == len(self.blocks) - 1
                x, cache, pattern = block(x, wanted if is_last else slice(None), cache, position)
                x = _edited(x, len(streams), edit)
                new_caches.append(cache)
                patterns.append(pattern)
                streams.append(x)
            outputs = self.readout(self.norm(x))
        outputs = outputs.reshape(*x.shape[:-1], *self.tokeniser.label_shape, -1)
        return self.head(outputs), new_caches, patterns, streams

    def _arithmetic(self) -> contextlib.AbstractContextManager:
        """A product takes its precision as it is traced, and hands it on to its gradient."""
        if self.precision == "default":
            return model_precision()
        return jax.default_matmul_precision(self.precision)


def _edited(residual: Array, layer: int, edit: Edit | None) -> Array:
    if edit is None:
        return residual
    edited = edit(layer, residual)
    if np.shape(edited) != residual.shape:
        found = "nothing" if edited is None else f"shape {np.shape(edited)}"
        raise InputError(
            f"At layer {layer}, `edit` returns {found}: return the residual stream, of shape "
            f"{residual.shape}, at every layer."
        )
    return jnp.asarray(edited, residual.dtype)
