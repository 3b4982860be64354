"""The output folder, and what the user is told."""
