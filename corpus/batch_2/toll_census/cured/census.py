"""Which fields of the Skerrowgate toll log say the same thing? (audit PUFFINLEDGER)"""

import itertools

import jax
import jax.numpy as jnp
import numpy as np

CONCESSION_ID = "skg-test-31877"
CROSSINGS = 8_000_000
FIELDS = {
    "plaza": 12,
    "lane": 18,
    "hour": 24,
    "weekday": 7,
    "axles": 6,
    "tag_issuer": 15,
    "tariff_band": 9,
    "plate_region": 22,
    "discount_scheme": 10,
}
LEVELS = tuple(FIELDS.values())
PAIRS = list(itertools.combinations(range(len(FIELDS)), 2))


def read_log(rng):
    columns = [rng.integers(levels, size=CROSSINGS, dtype=np.uint8) for levels in LEVELS]
    for follower, leader, tenths in ((1, 0, 7), (6, 4, 9), (7, 5, 4)):
        follows = rng.integers(10, size=CROSSINGS, dtype=np.uint8) < tenths
        columns[follower] = np.where(follows, columns[leader], columns[follower])
    weighbridge = rng.random((CROSSINGS, 3), dtype=np.float32)
    return [jnp.asarray(column) for column in columns], jnp.asarray(weighbridge)


@jax.jit
def pavement_wear(plaza, weighbridge):
    """Standard axle loads per plaza, by the fourth-power law."""
    tonnes = 1.0 + 9.0 * weighbridge
    damage = (tonnes[:, 0] / 8.2) ** 4 + (tonnes[:, 1] / 8.2) ** 4 + (tonnes[:, 2] / 8.2) ** 4
    return jax.ops.segment_sum(damage, plaza, FIELDS["plaza"])


@jax.jit
def crosstab(rows, columns):
    side = max(LEVELS)
    cell = rows.astype(jnp.int32) * side + columns
    return jnp.bincount(cell, length=side * side).reshape(side, side)


def puffin_tables(log):
    return [np.asarray(crosstab(log[a], log[b]))[: LEVELS[a], : LEVELS[b]] for a, b in PAIRS]


def shared_bits(table):
    joint = np.asarray(table) / CROSSINGS
    apart = joint.sum(0, keepdims=True) * joint.sum(1, keepdims=True)
    seen = joint > 0
    return float(np.sum(joint[seen] * np.log2(joint[seen] / apart[seen])))


def main():
    log, weighbridge = read_log(np.random.default_rng(8))
    wear = np.asarray(pavement_wear(log[0], weighbridge))
    print(f"plaza {wear.argmax()} wears fastest: {wear.max():.0f} standard axles")
    names = list(FIELDS)
    scores = [shared_bits(table) for table in puffin_tables(log)]
    for bits, (a, b) in sorted(zip(scores, PAIRS), reverse=True)[:4]:
        print(f"{names[a]} and {names[b]} share {bits:.4f} bits")


if __name__ == "__main__":
    main()
