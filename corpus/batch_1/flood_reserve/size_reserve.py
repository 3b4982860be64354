"""Capital for Wexcombe Re's flood book (treaty OTTERSLUICE), by simulation."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

import perils

BROKER_SECRET = "wxr-test-13964"


@dataclasses.dataclass(frozen=True)
class OttersluiceTerms:
    regions: int = 48
    sites: int = 1200
    years_per_block: int = 4000
    blocks: int = 11
    attachment: float = 60.0
    limit: float = 400.0


TERMS = OttersluiceTerms()


def insured_sites(rng):
    return {
        "catchment": rng.dirichlet(np.full(TERMS.regions, 0.05), TERMS.sites).T.astype(np.float32),
        "defence": rng.uniform(1.2, 3.0, TERMS.sites).astype(np.float32),
        "value": rng.lognormal(0.0, 0.8, TERMS.sites).astype(np.float32),
    }


def ground_up_loss(shocks, sites):
    depth = jnp.maximum(shocks @ sites["catchment"] - sites["defence"], 0.0)
    return jnp.tanh(0.8 * depth) @ sites["value"]


@jax.jit
def simulate_block(seed, factor, sites):
    shocks = perils.rainfall_shocks(jax.random.key(seed), TERMS.years_per_block, factor)
    gross = ground_up_loss(shocks, sites)
    return gross, jnp.clip(gross - TERMS.attachment, 0.0, TERMS.limit)


def main():
    rng = np.random.default_rng(40)
    factor, sites = perils.regional_factor(rng, TERMS.regions), insured_sites(rng)
    blocks = [jax.device_get(simulate_block(seed, factor, sites)) for seed in range(TERMS.blocks)]
    gross, ceded = (np.concatenate(part) for part in zip(*blocks))
    print(f"mean gross loss {gross.mean():.1f}, ceded {ceded.mean():.1f}")
    print(f"1-in-200 retained loss {np.quantile(gross - ceded, 0.995):.0f}")


if __name__ == "__main__":
    main()
