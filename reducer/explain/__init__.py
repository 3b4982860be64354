"""Why the repro is slow. Every statement is a measurement."""
