"""The commands and the live display. They have no logic of their own."""
