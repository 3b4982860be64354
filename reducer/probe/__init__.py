"""The only code that runs in the user's interpreter: the standard library and their jax, Python 3.10 and up."""
