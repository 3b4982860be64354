import ast
import re

import pytest

from corpus.cases import FOLDER, all_cases
from oracles.parse import parse
from reducer.program.bundle import Project, bundle
from reducer.program.entry import read_entry
from reducer.program.program import Program


@pytest.mark.parametrize("case", all_cases(), ids=lambda case: case.name)
def test_a_case_loads_and_its_reference_has_its_ingredients(case):
    parse(case.settings["oracle"])
    source = bundle(Project.read(read_entry(str(FOLDER / case.name / case.settings["program"])), {}), {}).source
    ast.parse(source)
    assert Program(source).tree.unbound == []
    assert all(re.search(pattern, case.reference) for pattern in case.settings["ingredients"])
    assert ("hardware" in case.settings) == ("command" in case.settings)
