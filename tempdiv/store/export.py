"""A model's weights in a file that any framework reads."""

import os
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import safetensors.numpy

from tempdiv._common.given import as_path
from tempdiv.errors import InputError
from tempdiv.keys import is_key
from tempdiv.store import files, header
from tempdiv.store.checkpoint import Checkpoint, as_checkpoint
from tempdiv.store.products import OutputFolder


def export(run: Checkpoint | str | os.PathLike, out: str | os.PathLike) -> Path:
    """Write a model's weights as safetensors, with the run's settings as metadata.

    The metadata are text: `settings` in JSON, which are null for a model that was made from an
    `Experiment`, and `step`, `seed`, the version of `tempdiv`, and `format`. That is "pt", which
    Hugging Face's accelerate requires.

    An array is named by its path in the model. Those of the shipped model are float32, and are
    listed below, where E is the width, F the perceptron's width and H the number of heads. A
    layer computes `x @ weight + bias`, so PyTorch's `Linear` needs the transpose. A norm computes
    `(x − mean) / √(variance + 10⁻⁵) · scale + shift`.

    - `embedding.weight` is (token, E). A token has D + 1 numbers in regression, with the label
      first. It has D on a path, and V + 1 on tokens, where the last is the start token.
    - `positions` is (tokens, E), and is added to the embedding if positions are learned.
    - `norm.scale` and `norm.shift` are the last norm, and `readout.weight`, (E, outputs), and
      `readout.bias` follow it. A mixture's outputs are its logits, its means and its raw
      variances. A variance is softplus(raw) + 10⁻⁶.

    Each block's arrays have `blocks.B.` in front, with B counted from 0:

    - `attention_norm` and `mlp_norm` are the norms before the mixer and the perceptron.
    - `attention.qkv.weight` is (E, 3E). It has queries, keys and values side by side, each with
      its heads one after another. `attention.out.weight`, (E, E), follows the mixer.
    - The gated mixer adds `attention.convolution`, (4, E), whose last row weighs the present
      token, and the layer `attention.forget`, (E, H).
    - An LSTM has the layers `attention.gates` and `attention.recurrent`, each (E, 4E), in the place
      of `qkv`. Their order is input, forget, content, output, and `recurrent` has no bias.
    - The layers `mlp_in`, (E, F), and `mlp_out`, (F, E), are the perceptron.

    Some settings change what a model computes without changing those arrays' shapes, so a port
    must read `settings`. Here d = E / H.

    - The mixers "softmax" and "linear" have the same arrays. `models.Architecture` has each
      mixer's formula.
    - With the style "gpt2", the embedding, `qkv` and `out` have a `bias` too. The activation is
      GELU in its tanh form, which is PyTorch's `gelu(x, approximate="tanh")` and not its default.
    - Rotary positions pair coordinate i of a head with coordinate i + d/2, not with its
      neighbour. At token t, counted from 0, the pair (a, b) becomes
      (a cos θ − b sin θ, a sin θ + b cos θ), where θ = t·10000^(−2i/d).

    Args:
        run: A checkpoint, the path of one, or what `wrap` has made of a `TrainState`.
        out: The file to write, whose name ends in .safetensors.

    Returns:
        The path of that file.

    Example:
        >>> from safetensors.numpy import load_file
        >>> weights = load_file(tempdiv.export("runs/first", "first.safetensors"))
        >>> weights["readout.bias"].shape
        (12,)
    """
    out = as_path(out)
    if out.suffix.lower() != ".safetensors":
        raise InputError(f"--out is {out}: give a file whose name ends in .safetensors.")
    files.check_writable(out.parent)
    run = as_checkpoint(run)
    leaves = jax.tree.leaves_with_path(eqx.filter(run.model, eqx.is_array))
    arrays = {
        jax.tree_util.keystr(path, simple=True, separator="."): np.array(leaf, order="C")
        for path, leaf in leaves
        if not is_key(leaf)
    }
    metadata = {
        "format": "pt",  # Hugging Face's accelerate reads no other. The bytes are the same in all.
        "settings": files.to_json(run.config and run.config.given()),
        "step": str(run.step),
        "seed": str(run.seed),
        "tempdiv": header.versions()["tempdiv"],
    }
    return OutputFolder(out.parent).put(out.name, safetensors.numpy.save(arrays, metadata))
