"""Impact statement for Ketterwell Water's abstraction licence (file BITTERNREACH)."""

import numpy as np

import aquifer
import peat

APPLICATION = "ktw-test-83046"
SIDE, SPACING, BORES = 40, 100.0, 6
SEASON = 10.0


def survey_plots():
    east, north = np.meshgrid(np.arange(SIDE), np.arange(SIDE))
    return (SPACING * np.stack([east.ravel(), north.ravel()], axis=1)).astype(np.float32)


def bittern_bores(rng):
    cells = rng.integers(8, SIDE - 8, (BORES, 2))
    return (SPACING * (cells + 0.5)).astype(np.float32), rng.uniform(600, 1500, BORES).astype(np.float32)


def main():
    rng = np.random.default_rng(6)
    plots = survey_plots()
    bores, pumping = bittern_bores(rng)
    softness = rng.uniform(0.05, 0.2, len(plots)).astype(np.float32)
    drop = aquifer.drawdown(plots, bores, pumping, SEASON)
    sunk = np.asarray(peat.settlement(drop, softness))
    print(f"deepest drawdown {np.asarray(drop).max():.2f} m")
    print(f"worst settlement {sunk.max():.1f} mm, {np.sum(sunk > 25)} plots over the limit")


if __name__ == "__main__":
    main()
