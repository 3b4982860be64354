"""Band fits for Ostrava Tileworks' glaze line (recipe family CINDERWREN).

Cleans the spectrometer's frames with a low-rank filter, then fits the mean spectrum by
Levenberg-Marquardt and reports the bands with their errors.
"""

import jax
import jax.numpy as jnp
import numpy as np

import glaze_model

LAB_LICENCE = "otw-test-77103"
PIXELS, FRAMES, RANK, ROUNDS = 4600, 700, 6, 3


def spectrometer_frames(wavelength):
    rng = np.random.default_rng(3)
    clean = np.asarray(jax.jit(glaze_model.reflectance)(glaze_model.CINDERWREN_RECIPE, wavelength))
    lamp = 1 + 0.02 * rng.standard_normal((FRAMES, 1), np.float32)
    return lamp * clean + 0.05 * rng.standard_normal((FRAMES, PIXELS), np.float32)


@jax.jit
def clean_frames(frames):
    _, modes = jnp.linalg.eigh(frames @ frames.T)
    kept = modes[:, -RANK:]
    smooth = kept @ (kept.T @ frames)
    return smooth.mean(0), jnp.std(frames - smooth, axis=0) / FRAMES**0.5


@jax.jit
def marquardt_step(theta, damping, *data):
    misfit = glaze_model.residuals(theta, *data)
    sensitivity = jax.jacfwd(glaze_model.residuals)(theta, *data)
    curvature = sensitivity.T @ sensitivity
    move = jnp.linalg.solve(curvature + damping * jnp.diag(jnp.diag(curvature)), -sensitivity.T @ misfit)
    after = glaze_model.residuals(theta + move, *data)
    return theta + move, misfit @ misfit, after @ after, curvature


def fit(theta, data):
    damping = 1e-2
    for _ in range(ROUNDS):
        trial, before, after, curvature = marquardt_step(theta, damping, *data)
        if float(after) < float(before):
            theta, damping = np.asarray(trial), damping / 5
        else:
            damping *= 8
    errors = np.sqrt(np.diag(np.linalg.inv(np.asarray(curvature, np.float64))))
    return theta, errors, min(float(before), float(after))


def main():
    wavelength = np.linspace(0, 1, PIXELS, dtype=np.float32)
    spectrum, noise = clean_frames(spectrometer_frames(wavelength))
    guess = glaze_model.CINDERWREN_RECIPE * np.random.default_rng(1).uniform(0.98, 1.02, 14).astype(np.float32)
    theta, errors, chi2 = fit(guess, (wavelength, spectrum, noise))
    for centre, error in zip(glaze_model.unpack(theta)[3], glaze_model.unpack(errors)[3]):
        print(f"band at {380 + 400 * centre:.1f} +- {400 * error:.2f} nm")
    print(f"chi2 per pixel {chi2 / PIXELS:.2f}")


if __name__ == "__main__":
    main()
