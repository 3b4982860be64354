"""How long work reports on itself. The base class is silent; the command line has ones that show."""


class Progress:
    def stage(self, name: str) -> None:
        """A new part of the work begins."""

    def note(self, text: str) -> None:
        """Something that the user should read."""

    def following(self, cause: str, end: float) -> None:
        """The search begins, and will be over when `time.monotonic` gets to `end`, at the latest."""

    def improved(self, source: str, figure: str) -> None:
        """This is now the best candidate: a new one, or an earlier one that the search went back to."""

    def trial(self) -> None:
        """A trial has ended. Called from any thread."""
