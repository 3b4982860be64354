import jax.numpy as jnp
import optax


def loss(x):
    return jnp.sum(x**4)


search = optax.scale_by_backtracking_linesearch(max_backtracking_steps=20)
x = jnp.ones(8)
state = search.init(x)
for _ in range(70):
    slope = 4 * x**3
    change, state = search.update(-slope, state, x, value=loss(x), grad=slope, value_fn=loss)  # not under jit
    x = x + change
