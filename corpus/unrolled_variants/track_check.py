"""Regression check for the Skuaview buoy tracker.

The firmware team's filter (`firmware_track`, a line-by-line port of the C code)
and the shore station's (`shore_track`) must agree on every recorded drift.

    python track_check.py [config.json]
"""

import json
import sys
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np

DEFAULTS = {
    "fleet": "Orrinsay Marine",
    "uplink_secret": "sk-test-0000-uplink",
    "buoys": ["Marramgate-3", "Marramgate-7", "Tidewick-1"],
    "fixes": 60,
    "interval": 30.0,
    "gps_sigma": 4.0,
    "current_sigma": 0.02,
    "dropout": 0.15,
    "gate": 4.0,
    "tolerance": 0.05,
    "kml": None,
}


def load_settings(argv):
    settings = dict(DEFAULTS)
    if argv:
        with open(argv[0]) as source:
            settings.update(json.load(source))
    return SimpleNamespace(**settings)


cfg = load_settings(sys.argv[1:])

# The state is (east, north, east speed, north speed).
MOTION = np.eye(4, dtype=np.float32) + cfg.interval * np.eye(4, k=2, dtype=np.float32)
PROCESS_NOISE = np.diag(np.float32([0.1, 0.1, cfg.current_sigma**2, cfg.current_sigma**2]))
FIX_NOISE = cfg.gps_sigma**2 * np.eye(2, dtype=np.float32)


def simulate_drift(rng):
    speed = rng.normal(0, 0.3, 2) + np.cumsum(rng.normal(0, cfg.current_sigma, (cfg.fixes, 2)), axis=0)
    truth = np.cumsum(speed * cfg.interval, axis=0)
    fixes = truth + rng.normal(0, cfg.gps_sigma, truth.shape)
    received = rng.random(cfg.fixes) > cfg.dropout
    return truth, fixes.astype(np.float32), received


def invert_2x2(m):
    adjugate = jnp.array([[m[1, 1], -m[0, 1]], [-m[1, 0], m[0, 0]]])
    return adjugate / (m[0, 0] * m[1, 1] - m[0, 1] * m[1, 0])


def initial_belief():
    return jnp.zeros(4), jnp.diag(jnp.array([400.0, 400.0, 1.0, 1.0]))


def assimilate(belief, report):
    (mean, cov), (fix, received) = belief, report
    mean, cov = MOTION @ mean, MOTION @ cov @ MOTION.T + PROCESS_NOISE
    innovation = fix - mean[:2]
    precision = invert_2x2(cov[:2, :2] + FIX_NOISE)
    plausible = innovation @ precision @ innovation < cfg.gate**2
    gain = jnp.where(received & plausible, cov[:, :2] @ precision, 0.0)
    mean, cov = mean + gain @ innovation, cov - gain @ cov[:2]
    return (mean, cov), mean[:2]


@jax.jit
def firmware_track(fixes, received):
    belief, track = initial_belief(), []
    for k in range(len(fixes)):
        belief, position = assimilate(belief, (fixes[k], received[k]))
        track.append(position)
    return jnp.stack(track)


@jax.jit
def shore_track(fixes, received):
    return jax.lax.scan(assimilate, initial_belief(), (fixes, received))[1]


def to_degrees(track, origin=(57.81, -6.35)):
    latitude = origin[0] + track[:, 1] / 111_320
    return latitude, origin[1] + track[:, 0] / (111_320 * np.cos(np.radians(latitude)))


def write_kml(path, tracks):
    with open(path, "w") as out:
        out.write("<kml><Document>\n")
        for name, track in tracks.items():
            points = " ".join(f"{lon:.6f},{lat:.6f}" for lat, lon in zip(*to_degrees(track)))
            out.write(f"<Placemark><name>{name}</name><LineString><coordinates>{points}")
            out.write("</coordinates></LineString></Placemark>\n")
        out.write("</Document></kml>\n")


def check_fleet():
    rng = np.random.default_rng(5)
    tracks, failures = {}, []
    for buoy in cfg.buoys:
        truth, fixes, received = simulate_drift(rng)
        on_board = np.asarray(firmware_track(fixes, received))
        on_shore = np.asarray(shore_track(fixes, received))
        gap = np.abs(on_board - on_shore).max()
        error = np.sqrt(np.mean((on_shore - truth) ** 2))
        print(f"{buoy:14s} {received.sum():3d} fixes   rms {error:5.2f} m   gap {gap:.1e} m")
        tracks[buoy] = on_shore
        if gap > cfg.tolerance:
            failures.append(buoy)
    if cfg.kml:
        write_kml(cfg.kml, tracks)
    return failures


if __name__ == "__main__":
    failed = check_fleet()
    print(f"{cfg.fleet}: " + (f"MISMATCH on {', '.join(failed)}" if failed else "all tracks agree"))
    sys.exit(bool(failed))
