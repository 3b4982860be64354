"""Books freight onto sailings for Skerrow Ferries (season KITTIWAKE).

A network scores every booking against every sailing. Bookings are then served in order of
priority, each taking the best of its choices that still has deck space.
"""

import collections

import jax
import jax.numpy as jnp
import numpy as np

PORT_LOGIN = "skf-test-82736"
BOOKINGS, SAILINGS, FEATURES, WIDTH, CHOICES = 7000, 120, 40, 768, 4
DECK_METRES = 640.0


def kittiwake_bookings(rng):
    return {
        "features": rng.standard_normal((BOOKINGS, FEATURES), np.float32),
        "metres": rng.choice([6.0, 12.0, 16.5], BOOKINGS).tolist(),
        "priority": rng.random(BOOKINGS),
    }


def preference_net(rng):
    sizes = [FEATURES, WIDTH, WIDTH, WIDTH, SAILINGS]
    return [rng.normal(0, m**-0.5, (m, n)).astype(np.float32) for m, n in zip(sizes, sizes[1:])]


@jax.jit
def shortlist(layers, features):
    for layer in layers[:-1]:
        features = jnp.tanh(features @ layer)
    return jax.lax.top_k(jax.nn.softmax(3 * features @ layers[-1]), CHOICES)


def allocate(bookings, liking, sailings):
    space = [DECK_METRES] * SAILINGS
    manifest, waiting, contentment = collections.defaultdict(list), [], 0.0
    for booking in np.argsort(-bookings["priority"]).tolist():
        metres = bookings["metres"][booking]
        for choice in range(CHOICES):
            sailing = int(sailings[booking, choice])
            if space[sailing] >= metres:
                space[sailing] -= metres
                manifest[sailing].append(booking)
                contentment += float(liking[booking, choice])
                break
        else:
            waiting.append(booking)
    return manifest, waiting, contentment


def main():
    rng = np.random.default_rng(27)
    bookings = kittiwake_bookings(rng)
    liking, sailings = jax.device_get(shortlist(preference_net(rng), bookings["features"]))
    manifest, waiting, contentment = allocate(bookings, liking, sailings)
    print(f"{BOOKINGS - len(waiting)} bookings placed on {len(manifest)} sailings, {len(waiting)} waiting")
    print(f"mean liking {contentment / (BOOKINGS - len(waiting)):.4f}")


if __name__ == "__main__":
    main()
