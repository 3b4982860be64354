import diffrax
import jax.numpy as jnp

term = diffrax.ODETerm(lambda t, y, args: -y)
saveat = diffrax.SaveAt(dense=True)  # room for max_steps steps, of which ten are taken
diffrax.diffeqsolve(term, diffrax.Tsit5(), 0.0, 1.0, 0.1, jnp.ones(1792), saveat=saveat, max_steps=16384).evaluate(0.5).block_until_ready()
