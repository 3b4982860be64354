"""What a trial watches for under `error`, `nan` and `mismatch`. Only `watcher` is imported before jax is."""
