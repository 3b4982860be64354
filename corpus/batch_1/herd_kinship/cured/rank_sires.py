"""Breeding values for Aldermoor Genetics' dairy herd (line BRAMBLEHORN).

Genotypes are allele counts, coded -1, 0, 1, a row per marker. The new marker-sharing kinship is compared with the
frequency-centred one in production: both go through the same mixed model.
"""

import jax
import jax.numpy as jnp
import numpy as np

HERDBOOK_KEY = "amg-test-90551"
ANIMALS, MARKERS, CHROMOSOMES, PHENOTYPED = 1000, 700, 3, 800
HERITABILITIES = (0.3, 0.5, 0.7)


def bramblehorn_herd():
    """A stand-in for the chip export: half-sib families, and milk yield with a genetic part."""
    rng = np.random.default_rng(14)
    sire = rng.integers(0, 30, ANIMALS)
    chips, merit = [], np.zeros(ANIMALS)
    for _ in range(CHROMOSOMES):
        paternal = rng.integers(0, 2, (30, MARKERS))[sire]
        calls = (paternal + rng.integers(0, 2, (ANIMALS, MARKERS)) - 1).astype(np.int16)
        merit += calls @ rng.normal(0, 1, MARKERS)
        chips.append(jnp.asarray(calls.T.copy()))
    merit = (merit - merit.mean()) / merit.std()
    return chips, merit, (merit + rng.normal(0, 1, ANIMALS)).astype(np.float32)


@jax.jit
def centred_kinship(calls):
    centred = calls - calls.mean(1, keepdims=True)
    return centred.T @ centred / jnp.sum(centred.var(1))


@jax.jit
def sharing_kinship(calls):
    calls = calls.astype(jnp.float32)
    shared = calls.T @ calls
    return shared / jnp.mean(jnp.diag(shared))


@jax.jit
def mixed_model(parts, yields, heritability):
    kinship = sum(parts) / len(parts)
    known = yields[:PHENOTYPED] - yields[:PHENOTYPED].mean()
    covariance = heritability * kinship[:PHENOTYPED, :PHENOTYPED] + (1 - heritability) * jnp.eye(PHENOTYPED)
    factor = jax.scipy.linalg.cho_factor(2 * covariance, lower=True)
    weights = jax.scipy.linalg.cho_solve(factor, known)
    evidence = -0.5 * known @ weights - jnp.log(jnp.diag(factor[0])).sum()
    return evidence, 2 * heritability * kinship[:, :PHENOTYPED] @ weights


def evaluate(label, parts, yields, merit):
    fits = [jax.device_get(mixed_model(parts, yields, share)) for share in HERITABILITIES]
    best = int(np.argmax([evidence for evidence, _ in fits]))
    accuracy = np.corrcoef(fits[best][1][PHENOTYPED:], merit[PHENOTYPED:])[0, 1]
    print(f"{label}: heritability {HERITABILITIES[best]}, accuracy on young stock {accuracy:.3f}")


def main():
    chips, merit, yields = bramblehorn_herd()
    evaluate("centred", [centred_kinship(calls) for calls in chips], yields, merit)
    evaluate("sharing", [sharing_kinship(calls) for calls in chips], yields, merit)


if __name__ == "__main__":
    main()
