"""Two test conditions, for shifting tasks as the second paper's released code does.

    tempdiv eval RUN --plugin examples/priors_protocol.py --scaled-shift 0,4 --joint-shift 0,4

Both use the same random numbers as `--shift`, so the three can be compared sequence by sequence.
"""

import jax

import tempdiv
from tempdiv.instruments.conditions import Shift
from tempdiv.processes import Regression, Sequence, Targets


class ScaledShift(Shift):
    """Test on tasks from N(m·1, s² I), where s is the scale of the training prior."""

    name = "scaled_shift"

    def source(self, problem, value):
        if type(problem.process) is not Regression:
            raise tempdiv.InputError(f"--{self.name.replace('_', '-')} needs linear regression.")
        return problem

    def input_mean(self, value):
        return 0.0

    def draw(self, source, key, value):
        task_key, sequence_key = jax.random.split(key)
        task = value + source.prior.std * jax.random.normal(task_key, (source.prior.dim,))
        centred = source.process.sample(sequence_key, task)
        xs = centred.xs + self.input_mean(value)
        ys = centred.ys + self.input_mean(value) * task.sum()
        return Sequence(xs, ys), Targets.exact(xs @ task)


class JointShift(ScaledShift):
    """The same as --scaled-shift, and the inputs move too, to N(m·1, I)."""

    name = "joint_shift"

    def input_mean(self, value):
        return value
