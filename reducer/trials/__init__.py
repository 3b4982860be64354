"""Runs a candidate: environments, workers, the scratch copy, the cache and the executors."""
