"""Which edits to try, in what order, at what scale. Knows no Python syntax."""
