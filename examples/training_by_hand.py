"""A training loop that is written from tempdiv's parts, for changing the update itself."""

import equinox as eqx
import jax
import jax.numpy as jnp
import optax

import tempdiv
from tempdiv import schedules

experiment = tempdiv.experiment("small", R=100, num_steps=500)
schedule, process, optimiser = experiment.schedule, experiment.process, optax.adam(3e-3)
key, model_key, data_key = jax.random.split(jax.random.key(0), 3)


@eqx.filter_jit
def update(model, opt_state, task_state, t):
    task_state = schedules.advance(schedule, key, task_state, t)
    now, tasks = experiment.at(task_state, t)

    def draw(own_key):
        task_key, sequence_key = jax.random.split(own_key)
        return process.sample(sequence_key, now.pick(task_key, tasks))

    batch = jax.vmap(draw)(jax.random.split(jax.random.fold_in(data_key, t), 32))
    # A model's prediction knows its own loss.
    grads = eqx.filter_grad(lambda m: m.predict(batch.xs, batch.ys).loss(batch.ys).mean())(model)
    updates, opt_state = optimiser.update(grads, opt_state)
    return eqx.apply_updates(model, updates), opt_state, task_state


model, task_state = experiment.make_model(model_key), schedules.begin(schedule, key)
opt_state = optimiser.init(eqx.filter(model, eqx.is_inexact_array))
for t in range(experiment.num_steps):
    model, opt_state, task_state = update(model, opt_state, task_state, jnp.int32(t))
print(tempdiv.verdict(tempdiv.wrap(model, experiment, tasks=task_state.tasks)))
