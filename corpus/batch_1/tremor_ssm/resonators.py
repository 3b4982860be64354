"""A bank of damped complex resonators (a diagonal linear recurrent layer)."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np


def compose(earlier, later):
    return earlier[0] * later[0], later[0] * earlier[1] + later[1]


def ring(poles, drive):
    _, states = jax.lax.associative_scan(compose, (jnp.broadcast_to(poles, drive.shape), drive))
    return states


class GannetpeakNet(eqx.Module):
    log_decay: jax.Array
    pitch: jax.Array
    into: jax.Array
    mix: jax.Array
    head: jax.Array

    def __init__(self, rng, channels, modes, width, classes):
        def draw(*shape):
            return jnp.asarray(rng.normal(0, shape[0] ** -0.5, shape).astype(np.float32))

        self.log_decay = jnp.asarray(rng.uniform(-4, -2, modes).astype(np.float32))
        self.pitch = jnp.asarray(np.linspace(0.05, 1.2, modes, dtype=np.float32))
        self.into, self.mix, self.head = draw(channels, modes), draw(2 * modes, width), draw(width, classes)

    def __call__(self, record):
        poles = jnp.exp(-jnp.exp(self.log_decay) + 1j * self.pitch)
        states = ring(poles, (0.2 * record @ self.into).astype(jnp.complex64))
        features = jnp.concatenate([states.real, states.imag], axis=-1)
        return jax.nn.relu(features @ self.mix).mean(0) @ self.head
