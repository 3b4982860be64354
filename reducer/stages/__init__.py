"""The stages of a reduction, from the first cut to the confirmation. `reduction.py` has their order."""
