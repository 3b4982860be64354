"""A repository's history as something to search: its commits, their hunks and their pins."""
