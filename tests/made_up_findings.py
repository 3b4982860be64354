"""A finding made up from marks in a program's text, so that remedies are tested without measuring anything."""

from oracles import Computation, Measurement
from reducer.findings.finding import Finding
from reducer.probe.costs.messages import Basis, Contrast, Line, Mechanism
from reducer.program.place import PROGRAM_FILE
from reducer.remedies.case import Case
from reducer.remedies.file import File

MAIN = "/p/main.py"


def case_of(text, mechanism=Mechanism.ORDINARY, edit="", library="", is_a_repro=False, culprit=None, **details):
    """The measured call is marked `# slow`, and the finding's line `# here` if it is another.

    `# edit` marks where its twin is written. The culprit is the function `f`, or else the first lambda.
    """
    lines = text.split("\n")

    def marked(*marks):
        found = ([n for n, line in enumerate(lines, 1) if mark in line] for mark in marks)
        return Line(MAIN, next(filter(None, found))[-1])

    slow, place, at = marked("# slow", "# here"), marked("# here", "# slow"), marked("# edit", "# here", "# slow")
    lambdas = [number for number, line in enumerate(lines, 1) if "lambda" in line]
    definition = None if "def f(" in text or not lambdas else (MAIN, lambdas[0])
    columns = (0, len(lines[slow.number - 1].partition("  #")[0]))
    computation = Computation("f", [(PROGRAM_FILE, slow.number)], [columns], definition=definition, **culprit or {})
    contrast = Contrast(Basis.TWIN, 0.1, edit, at, caveat=details.pop("caveat", ""))
    stack = tuple(dict.fromkeys([place, slow]))
    finding = Finding(place, stack, (), mechanism, "run_time", 1.0, 1.0, contrast, "f", **details)
    files = {PROGRAM_FILE: File(MAIN, text), "/p/lib.py": File("/p/lib.py", library)}
    return Case(files, finding, Measurement(), computation, {"jax": "0.10.2", "jaxlib": "0.10.2"}, is_a_repro)
