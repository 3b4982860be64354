"""Findings: which line has the cost, why, and what it should cost. Measurements in, typed findings out.

The probe studies each costly computation (`probe/costs/`). Here the studies are weighed against the whole program
and the oracle, compared between sides, and last of all put into words.
"""
