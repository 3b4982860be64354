"""Crop type from four-band satellite tiles, for Harrowgate Agronomy (survey CORNCRAKE)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

IMAGERY_KEY = "hga-test-40956"
CROPS = ("wheat", "barley", "rape", "beet", "fallow")
TILES, SIDE, BANDS = 6720, 24, 4
BATCH, STEPS, HELD_OUT = 32, 50, 320


class CorncrakeNet(nn.Module):
    @nn.compact
    def __call__(self, tiles):
        x = tiles.astype(jnp.float32) / 64 - 2
        x = nn.relu(nn.Conv(40, (3, 3))(x))
        x = nn.avg_pool(x, (2, 2), (2, 2))
        x = nn.relu(nn.Conv(32, (3, 3), strides=2)(x))
        return nn.Dense(len(CROPS))(x.mean((1, 2)))


net = CorncrakeNet()
optimiser = optax.adam(4e-3)


def load_survey(rng):
    crops = rng.integers(0, len(CROPS), TILES).astype(np.int32)
    colours = rng.integers(40, 110, (len(CROPS), BANDS), dtype=np.uint8)
    tiles = rng.integers(0, 120, (TILES, SIDE, SIDE, BANDS), dtype=np.uint8)
    tiles += colours[crops][:, None, None]
    return tiles, crops


def augment(rng, tiles):
    turned = np.rot90(tiles, rng.integers(4), (1, 2))
    return np.ascontiguousarray(turned[:, ::-1] if rng.random() < 0.5 else turned)


def prepare(key, tiles):
    params = net.init(key, tiles[:1])
    return params, optimiser.init(params)


@jax.jit
def train_step(params, moments, tiles, crops):
    def loss_of(params):
        return optax.softmax_cross_entropy_with_integer_labels(net.apply(params, tiles), crops).mean()

    loss, grads = jax.value_and_grad(loss_of)(params)
    updates, moments = optimiser.update(grads, moments)
    return optax.apply_updates(params, updates), moments, loss


@jax.jit
def predict(params, tiles):
    return net.apply(params, tiles).argmax(-1)


def main():
    rng = np.random.default_rng(7)
    tiles, crops = load_survey(rng)
    train_tiles, train_crops = tiles[HELD_OUT:], crops[HELD_OUT:]
    params, moments = prepare(jax.random.key(0), train_tiles)
    for step in range(STEPS):
        rows = rng.integers(0, len(train_tiles), BATCH)
        params, moments, loss = train_step(params, moments, augment(rng, train_tiles[rows]), train_crops[rows])
        if step % 10 == 0:
            print(f"step {step}: loss {float(loss):.3f}")
    guesses = np.concatenate([predict(params, tiles[at : at + BATCH]) for at in range(0, HELD_OUT, BATCH)])
    for number, crop in enumerate(CROPS):
        print(f"{crop}: recall {np.mean(guesses[crops[:HELD_OUT] == number] == number):.2f}")


if __name__ == "__main__":
    main()
