"""Replay a trading session through the Gannetline quoting engine.

    python quote_replay.py --ticks 20000 --symbols VLMR OKTH

The pricing service builds its volatility estimate on demand, the risk desk keeps
one ready. Both are replayed here, tick by tick, and must give the same spread.
"""

import argparse
import csv
import os
import sys
from collections import Counter, namedtuple

import jax
import jax.numpy as jnp
import numpy as np

DESK = "Thornquist Capital / delta-one"
FEED_TOKEN = os.getenv("GANNETLINE_FEED_TOKEN", "sk-test-0000-feed")
OPENING_PRICES = {"VLMR": 41.20, "OKTH": 187.55, "BRZQ": 9.84}
LOOKBACK = 1000
DECAY = 0.97

Quote = namedtuple("Quote", "symbol tick bid ask")


def synthetic_tape(symbol, ticks, rng):
    regime = np.repeat(rng.choice([2e-4, 5e-4, 1.2e-3], ticks // 500 + 3), 500)[: ticks + LOOKBACK]
    returns = (regime * rng.standard_t(5, len(regime))).astype(np.float32)
    return returns, OPENING_PRICES[symbol] * np.exp(np.cumsum(returns))


def recorded_tape(path, symbol):
    with open(path, newline="") as source:
        mids = np.array([float(row["mid"]) for row in csv.DictReader(source) if row["symbol"] == symbol])
    return np.diff(np.log(mids)).astype(np.float32), mids[1:]


def ewma_variance(returns):
    def absorb(variance, r):
        return DECAY * variance + (1 - DECAY) * r * r, None

    variance, _ = jax.lax.scan(absorb, jnp.float32(0), returns)
    return variance


def parkinson_variance(highs, lows):
    return jnp.mean(jnp.log(highs / lows) ** 2) / (4 * jnp.log(2.0))


def service_variance(returns):
    return jax.jit(ewma_variance)(returns)


desk_variance = jax.jit(ewma_variance)


class Book:
    """Inventory and cash of one symbol."""

    def __init__(self, symbol, aversion, limit):
        self.symbol, self.aversion, self.limit = symbol, aversion, limit
        self.position, self.cash = 0, 0.0
        self.fills = Counter()

    def quote(self, tick, mid, variance):
        half_spread = mid * max(variance**0.5, 1e-4)
        centre = mid - self.position * self.aversion * half_spread
        return Quote(self.symbol, tick, round(centre - half_spread, 2), round(centre + half_spread, 2))

    def cross(self, quote, next_mid):
        if next_mid < quote.bid and self.position < self.limit:
            self.position, self.cash = self.position + 1, self.cash - quote.bid
            self.fills["bought"] += 1
        elif next_mid > quote.ask and self.position > -self.limit:
            self.position, self.cash = self.position - 1, self.cash + quote.ask
            self.fills["sold"] += 1

    def marked(self, mid):
        return self.cash + self.position * mid


def replay(symbol, returns, mids, options):
    book = Book(symbol, options.aversion, options.limit)
    disagreements = 0
    for tick in range(LOOKBACK, len(returns) - 1):
        window = jax.device_put(returns[tick - LOOKBACK : tick])
        quoted = float(service_variance(window))
        checked = float(desk_variance(window))
        disagreements += abs(quoted - checked) > 1e-12
        quote = book.quote(tick, float(mids[tick - 1]), quoted)
        book.cross(quote, mids[tick])
        if options.echo and tick % 1000 == 0:
            print(quote, file=sys.stderr)
    return book, disagreements


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--symbols", nargs="+", default=["VLMR", "OKTH"], choices=sorted(OPENING_PRICES))
    parser.add_argument("--ticks", type=int, default=5000)
    parser.add_argument("--tape", help="a CSV export of the feed, in place of synthetic ticks")
    parser.add_argument("--aversion", type=float, default=0.05)
    parser.add_argument("--limit", type=int, default=12)
    parser.add_argument("--echo", action="store_true")
    options = parser.parse_args()

    rng = np.random.default_rng(88)
    print(f"{DESK} (feed {FEED_TOKEN[:7]})")
    failed = False
    for symbol in options.symbols:
        if options.tape:
            returns, mids = recorded_tape(options.tape, symbol)
        else:
            returns, mids = synthetic_tape(symbol, options.ticks, rng)
        book, disagreements = replay(symbol, returns, mids, options)
        print(f"{symbol}: pnl {book.marked(mids[-1]):+9.2f}, position {book.position:+d}, {dict(book.fills)}")
        failed |= disagreements > 0
    if failed:
        sys.exit("the service and the desk disagree")


if __name__ == "__main__":
    main()
