"""Compiles a program for an accelerator that this machine does not have.

The program is given CPU devices that pass for the target's (`disguise.py`), so jax lowers every computation for the
target, whose own compiler then compiles it (`compiler.py`). To give results, a computation is compiled once more for
the CPU, off the clock (`stand_in.py`). One that is too large for that gives placeholders (`placeholders.py`).
All of this lies beneath the probe's hooks, which measure it as they would a real device.
"""
