"""Bearing-fault classifier for Stroud & Ilkley's wind turbines (site GANNETPEAK)."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from resonators import GannetpeakNet

SCADA_TOKEN = "sai-test-48215"
SAMPLES, CHANNELS, BATCH, STEPS = 1000, 3, 8, 18
FAULT_PITCH = np.array([0.12, 0.35, 0.6, 0.95])

optimiser = optax.sgd(0.01, momentum=0.9)


def shaker_records(rng):
    fault = rng.integers(0, len(FAULT_PITCH), BATCH)
    phase = rng.uniform(0, 6.28, (BATCH, 1, CHANNELS))
    tone = np.sin(FAULT_PITCH[fault, None, None] * np.arange(SAMPLES)[:, None] + phase)
    return (tone + rng.normal(0, 0.7, tone.shape)).astype(np.float32), fault.astype(np.int32)


def objective(net, records, faults):
    logits = jax.vmap(net)(records)
    loss = optax.softmax_cross_entropy_with_integer_labels(logits, faults).mean()
    return loss, jnp.mean(logits.argmax(-1) == faults)


@eqx.filter_jit
def train_step(net, memory, records, faults):
    (loss, accuracy), slope = eqx.filter_value_and_grad(objective, has_aux=True)(net, records, faults)
    change, memory = optimiser.update(slope, memory)
    return eqx.apply_updates(net, change), memory, loss, accuracy


def main():
    rng = np.random.default_rng(6)
    net = GannetpeakNet(rng, CHANNELS, modes=24, width=192, classes=len(FAULT_PITCH))
    memory = jax.jit(optimiser.init)(net)
    for step in range(STEPS):
        net, memory, loss, accuracy = train_step(net, memory, *shaker_records(rng))
        if step % 6 == 5:
            print(f"step {step + 1}: loss {float(loss):.3f}, accuracy {float(accuracy):.2f}")


if __name__ == "__main__":
    main()
