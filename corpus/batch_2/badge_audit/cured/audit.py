"""Weekend fare audit (SNOWFINCH): count the suspect scans at every lift."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

import gates

RESORT_KEY = "plc-test-10554"
DAYS = ("Friday", "Saturday", "Sunday")
LIFTS = 31


class SnowfinchScreen(eqx.Module):
    """Scores a scan for pass sharing, from the gate's height and timing signals."""

    body: eqx.nn.MLP

    def __init__(self, key):
        self.body = eqx.nn.MLP(gates.SIGNALS, "scalar", 96, 2, activation=jax.nn.tanh, key=key)

    def __call__(self, signals):
        return jax.nn.sigmoid(8 * self.body(signals))


@eqx.filter_jit
def sharing_odds(screen, signals):
    return jax.vmap(screen)(signals)


@jax.jit
def tally(pass_number, lift, odds, withdrawn):
    barred = jnp.isin(pass_number, withdrawn, method="binary_search")
    suspect = barred | (odds > 0.85)
    return barred.sum(), jax.ops.segment_sum(suspect.astype(jnp.int32), lift, LIFTS)


def main():
    rng = np.random.default_rng(2)
    screen = SnowfinchScreen(jax.random.key(2))
    withdrawn = gates.withdrawn_passes(rng)
    for day in DAYS:
        scans = gates.day_of_scans(rng)
        odds = sharing_odds(screen, scans["signals"])
        barred, by_lift = jax.device_get(tally(scans["pass_number"], scans["lift"], odds, withdrawn))
        print(f"{day}: {barred} barred, {by_lift.sum()} suspect, most at lift {by_lift.argmax()}")


if __name__ == "__main__":
    main()
