import jax
import jax.numpy as jnp

terms = "ab,bc,cd,de,ef,fg,gh,hi,ia".split(",")
contract = lambda x: jnp.einsum(",".join(terms) + "->", *[x] * len(terms), optimize=True)  # tries every order
for side in (2, 3):
    jax.jit(contract)(jnp.ones((side, side)))
