"""A traced computation as a typed graph, and edits of it that cannot break its types. It never imports jax."""
