"""Entanglement across the sublattices of the Nyxholm register after a quench.

The state is evolved as a flat vector. To trace out one sublattice it is viewed
with one axis per qubit, and the kept qubits are moved to the front.
"""

import argparse
import pathlib

import jax
import jax.numpy as jnp
import numpy as np

DEVICE_NAME = "Nyxholm-B2"
GRANT = "Fenwarden Quantum / contract FQ-2291"
QUEUE_TOKEN = "sk-test-0000-queue"

cli = argparse.ArgumentParser(description=__doc__.splitlines()[0])
cli.add_argument("--qubits", type=int, default=16)
cli.add_argument("--kicks", type=int, default=6, help="Floquet periods")
cli.add_argument("--kick-angle", type=float, default=0.35)
cli.add_argument("--disorder", type=float, default=0.6)
cli.add_argument("--cut", choices=["sublattice", "half", "edges"], default="sublattice")
cli.add_argument("--shots", type=int, default=0, help="also sample bit strings")
cli.add_argument("--save", type=pathlib.Path)


# --- Hamiltonian -------------------------------------------------------------


def spin_table(n):
    """spin_table(n)[k, q] is +1 or -1: qubit q in basis state k."""
    return 1 - 2 * ((np.arange(2**n)[:, None] >> np.arange(n)[::-1]) & 1)


def ising_energies(spins, disorder, rng):
    n = spins.shape[1]
    couplers = 1 + 0.1 * rng.standard_normal(n - 1)
    detuning = disorder * rng.uniform(-1, 1, n)
    return ((spins[:, :-1] * spins[:, 1:]) @ couplers + spins @ detuning).astype(np.float32)


def crosstalk_energies(spins, strength):
    return strength * (spins[:, :-2] * spins[:, 2:]).sum(axis=1)


def neel_state(n):
    psi = np.zeros(2**n, np.complex64)
    psi[int("01" * n, 2) >> n] = 1
    return psi


# --- Evolution ---------------------------------------------------------------


@jax.jit
def floquet_period(psi, energies, angle):
    n = psi.size.bit_length() - 1
    basis = jnp.arange(psi.size)

    def kick(qubit, psi):
        return jnp.cos(angle) * psi - 1j * jnp.sin(angle) * psi[basis ^ (1 << qubit)]

    return jax.lax.fori_loop(0, n, kick, psi * jnp.exp(-0.5j * energies))


# --- Observables -------------------------------------------------------------


def kept_qubits(cut, n):
    if cut == "sublattice":
        return list(range(0, n, 2))
    if cut == "half":
        return list(range(n // 2))
    return [0, 1, n - 2, n - 1]


def make_regrouper(kept, n):
    order = kept + [q for q in range(n) if q not in kept]

    @jax.jit
    def regroup(amplitudes):
        return jnp.transpose(amplitudes, order)

    def as_matrix(psi):
        view = np.asarray(psi).reshape((2,) * n)
        real, imag = np.asarray(regroup(view.real)), np.asarray(regroup(view.imag))
        return (real + 1j * imag).reshape(2 ** len(kept), -1)

    return as_matrix


def renyi_entropy(matrix):
    density = matrix @ matrix.conj().T
    return -np.log2(np.sum(np.abs(density) ** 2))


def staggered_magnetisation(psi, spins):
    signs = (-1) ** np.arange(spins.shape[1])
    return float(np.abs(np.asarray(psi)) ** 2 @ (spins @ signs)) / spins.shape[1]


def sample_bitstrings(psi, shots, n, rng):
    weights = np.abs(np.asarray(psi, np.complex128)) ** 2
    return [format(k, f"0{n}b") for k in rng.choice(len(weights), shots, p=weights / weights.sum())]


def main(opts):
    rng = np.random.default_rng(7)
    n = opts.qubits
    spins = spin_table(n)
    energies = ising_energies(spins, opts.disorder, rng)
    as_matrix = make_regrouper(kept_qubits(opts.cut, n), n)

    psi, history = neel_state(n), []
    print(f"{DEVICE_NAME} ({GRANT}), {n} qubits, cut: {opts.cut}")
    for period in range(1, opts.kicks + 1):
        psi = floquet_period(psi, energies, opts.kick_angle)
        history.append((period, renyi_entropy(as_matrix(psi)), staggered_magnetisation(psi, spins)))
        print("period {:2d}   S2 = {:.4f} bits   m = {:+.4f}".format(*history[-1]))

    if opts.shots:
        print(*sample_bitstrings(psi, opts.shots, n, rng), sep="\n")
    if opts.save:
        np.savetxt(opts.save, history, header="period renyi2 magnetisation")


if __name__ == "__main__":
    main(cli.parse_args())
