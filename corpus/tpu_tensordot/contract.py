#!/usr/bin/env python
"""Exact inference for the Wexcombe fault network, by merging factor tables.

Each factor is a table over binary fault indicators. Two factors are merged by
summing over the indicators that they share. `merge_direct` is the new code path,
`merge_flattened` the one in production; every merge is done both ways.
"""

import functools
import getopt
import math
import sys

import jax
import jax.numpy as jnp
import numpy as np

OPERATOR = "Ardmorrow Rail"
ASSET_API_KEY = "sk-test-0000-assets"
SUBSYSTEMS = ("axlebox", "pantograph", "bogie", "sander", "traction", "doorgear")
USAGE = "contract.py [-r RANK] [-s SHARED] [-n TRAINSETS] [-v]"


class Factor:
    def __init__(self, indicators, table):
        self.indicators = tuple(indicators)
        self.table = table

    def __repr__(self):
        return "Factor(%s)" % ", ".join(self.indicators)

    def axes_of(self, names):
        return tuple(self.indicators.index(name) for name in names)

    def observe(self, name, value):
        axis = self.indicators.index(name)
        return Factor([n for n in self.indicators if n != name], np.take(self.table, value, axis))

    def marginals(self):
        table = np.asarray(self.table, np.float64)
        table = table / table.sum()
        return {name: np.take(table, 1, axis).sum() for axis, name in enumerate(self.indicators)}

    def entropy(self):
        p = np.ravel(self.table) / np.sum(self.table)
        return -np.sum(p * np.log2(p))


def indicator_names(count):
    return ["%s_%d" % (SUBSYSTEMS[i % len(SUBSYSTEMS)], i // len(SUBSYSTEMS)) for i in range(count)]


def learned_factor(names, rng):
    """Stands in for the tables fitted to depot records."""
    names = [str(name) for name in rng.permutation(names)]
    faults = np.indices((2,) * len(names)).sum(axis=0)
    return Factor(names, (0.4**faults * rng.lognormal(0, 0.5, faults.shape)).astype(np.float32))


@functools.partial(jax.jit, static_argnums=2)
def merge_direct(left, right, axes):
    return jnp.tensordot(left, right, axes)


@functools.partial(jax.jit, static_argnums=2)
def merge_flattened(left, right, axes):
    left_shared, right_shared = axes
    left_free = [i for i in range(left.ndim) if i not in left_shared]
    right_free = [i for i in range(right.ndim) if i not in right_shared]
    inner = math.prod(left.shape[i] for i in left_shared)
    rows = left.transpose(*left_free, *left_shared).reshape(-1, inner)
    columns = right.transpose(*right_shared, *right_free).reshape(inner, -1)
    return (rows @ columns).reshape([left.shape[i] for i in left_free] + [right.shape[i] for i in right_free])


def merge(a, b):
    shared = [name for name in a.indicators if name in b.indicators]
    axes = (a.axes_of(shared), b.axes_of(shared))
    table = np.asarray(merge_direct(a.table, b.table, axes))
    expected = np.asarray(merge_flattened(a.table, b.table, axes))
    if not np.allclose(table, expected, rtol=2e-2):
        raise ArithmeticError("the two merges disagree on %r and %r" % (a, b))
    return Factor([name for name in a.indicators + b.indicators if name not in shared], table)


def main(argv):
    try:
        flags = dict(getopt.getopt(argv, "r:s:n:v")[0])
    except getopt.GetoptError:
        sys.exit(USAGE)
    rank, shared = int(flags.get("-r", 12)), int(flags.get("-s", 6))
    names = indicator_names(2 * rank - shared)
    rng = np.random.default_rng(390)

    worklist = []
    for trainset in range(int(flags.get("-n", 10))):
        onboard, trackside = learned_factor(names[:rank], rng), learned_factor(names[-rank:], rng)
        joint = merge(onboard, trackside)
        alarm = joint.indicators[0]
        suspects = joint.observe(alarm, 1).marginals()
        culprit = max(suspects, key=suspects.get)
        worklist.append((suspects[culprit], "WX-%03d" % (trainset + 101), alarm, culprit))
        if "-v" in flags:
            print(joint, "%.2f bits" % joint.entropy())

    print("%s inspection list" % OPERATOR)
    for probability, unit, alarm, culprit in sorted(worklist, reverse=True):
        print("  %s  alarm on %-13s check %-13s %4.1f%%" % (unit, alarm, culprit, 100 * probability))


if __name__ == "__main__":
    main(sys.argv[1:])
