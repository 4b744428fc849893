"""Classes whose labels come in runs: each repeats the one before it with the chance `stay`."""

import jax
import jax.numpy as jnp

from tempdiv import processes
from tempdiv.config import ProblemSpec, setting


class Sticky(processes.Classes):
    stay: float

    def sample_labels(self, key):
        label_key, stay_key = jax.random.split(key)
        is_new = ~jax.random.bernoulli(stay_key, self.stay, (self.num_examples,))
        last_new = jax.lax.cummax(is_new * jnp.arange(self.num_examples))
        return super().sample_labels(label_key)[last_new]

    def label_chances(self, ys):
        uniform = super().label_chances(ys)
        later = self.stay * jax.nn.one_hot(ys[:-1], self.vocab_size) + (1 - self.stay) * uniform[1:]
        return jnp.concatenate([uniform[:1], later])


class StickySpec(ProblemSpec):
    """Classes whose labels come in runs."""

    name = "sticky"
    classifies = True
    shares = ("task_dim", "vocab_size", "noise_var")
    diversity_unit = "vocab_size"  # M must be a multiple of it.
    stay: float = setting("The chance that a label repeats.", 0.5, between=(0, 0.99))

    def build(self, config):
        sizes = config.task_dim, config.num_examples, config.vocab_size
        return Sticky(*sizes, config.noise_var, self.stay)
