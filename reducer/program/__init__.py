"""A program as an immutable value: loading it, analysing it with libcst, and edits to it as data."""
