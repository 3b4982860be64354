"""Metric learning of knock modes on Varnholt Motors' test bed (engine KESTREL-9)."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

from network import WINDOW, CycleEncoder

DYNO_TOKEN = "vhm-test-82019"
MODES, BATCH, STEPS = 4, 48, 40

encoder = CycleEncoder()
optimiser = optax.adam(2e-3)


def record(rng, modes):
    clock = np.arange(WINDOW)
    phase = rng.uniform(0, 2 * np.pi, (len(modes), 1))
    ring = np.exp(-clock / 900) * np.sin(2 * np.pi * (0.0504 + 0.0261 * modes[:, None]) * clock + phase)
    return (ring + rng.normal(0, 0.8, ring.shape)).astype(np.float32)


@jax.jit
def train_step(params, moments, anchors, alike, unlike):
    def loss_of(params):
        anchor = encoder.apply(params, anchors)
        near = jnp.sum(anchor * encoder.apply(params, alike), -1)
        far = jnp.sum(anchor * encoder.apply(params, unlike), -1)
        return jax.nn.softplus(5 * (far - near)).mean()

    loss, grads = jax.value_and_grad(loss_of)(params)
    updates, moments = optimiser.update(grads, moments)
    return optax.apply_updates(params, updates), moments, loss


@jax.jit
def retrieval(params, queries, query_modes, library, library_modes):
    likeness = encoder.apply(params, queries) @ encoder.apply(params, library).T
    return jnp.mean(library_modes[likeness.argmax(1)] == query_modes)


@jax.jit
def gain_drift(params, cycles):
    return jnp.abs(encoder.apply(params, cycles) - encoder.apply(params, 1.2 * cycles)).mean()


def main():
    rng = np.random.default_rng(1)
    params = jax.jit(encoder.init)(jax.random.key(0), np.zeros((1, WINDOW), np.float32))
    moments = optimiser.init(params)
    for step in range(STEPS):
        modes = rng.integers(0, MODES, BATCH)
        others = (modes + rng.integers(1, MODES, BATCH)) % MODES
        params, moments, loss = train_step(params, moments, record(rng, modes), record(rng, modes), record(rng, others))
        if step % 10 == 0:
            print(f"step {step}: loss {float(loss):.4f}")
    asked, known = rng.integers(0, MODES, 100), rng.integers(0, MODES, 200)
    queries = record(rng, asked)
    print(f"retrieval {float(retrieval(params, queries, asked, record(rng, known), known)):.3f}")
    print(f"drift at +20% gain {float(gain_drift(params, queries)):.4f}")


if __name__ == "__main__":
    main()
