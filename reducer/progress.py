"""How long work reports on itself. The base class is silent; the command line has ones that show."""


class Progress:
    def stage(self, name: str) -> None:
        """A new part of the work begins."""

    def note(self, text: str) -> None:
        """Something that the user should read."""

    def improved(self, lines: int, tokens: int, figure: str) -> None:
        """A candidate was accepted."""

    def trial(self) -> None:
        """A trial has ended. Called from any thread."""
