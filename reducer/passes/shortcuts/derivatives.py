"""Derivatives of derivatives multiply the operations of any function, however short."""

from collections.abc import Iterator

from reducer.findings.finding import Finding
from reducer.program.evidence import Evidence

OF_A_FUNCTION = ("grad", "jacfwd", "jacrev")


def nested(finding: Finding, evidence: Evidence) -> Iterator[str]:
    """One operation may need a level more than the program's function did, to cost enough to be timed."""
    derivative = next((name for name in finding.path if name in OF_A_FUNCTION), "jacfwd")
    call = "jax.jit(f).lower(1.0)" if evidence.focus == "trace_time" else "jax.jit(f)(1.0)"
    for levels in (finding.count, finding.count + 1):
        yield f"""
            f = lambda x: jnp.tanh(x)
            for _ in range({levels}):
                f = jax.{derivative}(f)
            {call}
        """
