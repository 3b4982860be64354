import diffrax
import jax.numpy as jnp

term = diffrax.ODETerm(lambda t, y, args: -(y**3))  # uncoupled, but the solver factors a full Jacobian
diffrax.diffeqsolve(term, diffrax.Kvaerno3(), 0.0, 1.0, 0.01, jnp.ones(750), stepsize_controller=diffrax.PIDController(1e-3, 1e-3, dtmax=0.015)).ys.block_until_ready()
