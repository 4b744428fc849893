"""A plugin for `published_curves.toml`: a transformer whose blocks add their input twice."""

import equinox as eqx

from tempdiv.config.shipped.models import Transformer
from tempdiv.models.blocks import Block


class DoubledBlock(eqx.Module):
    block: Block

    @property
    def attention(self):
        return self.block.attention

    def __call__(self, x, wanted, memory, position):
        output, memory, pattern = self.block(x, wanted, memory, position)
        return x[..., wanted, :] + output, memory, pattern


class Doubled(Transformer):
    """A transformer whose blocks add their input twice."""

    name = "doubled"

    def build(self, config, process, head):
        architecture = super().build(config, process, head)

        def make(key):
            model = architecture(key)
            return eqx.tree_at(lambda x: x.blocks, model, list(map(DoubledBlock, model.blocks)))

        return make
