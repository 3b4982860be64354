"""Analysis grows in line with the program, and ends at the deadline. Work is counted, never timed."""

from functools import partial

import pytest
from helpers import program_of
from hypothesis import given, settings
from hypothesis import strategies as st
from shapes import SHAPES, lines, lines_run, observed

from reducer import deadline
from reducer.editing import knobs, offers
from reducer.passes import FREEZES, PASSES, TRIMS, anonymize, expressions, repetition, sizes
from reducer.probe import values
from reducer.program import flow, scopes, skim
from reducer.program.apply import apply
from reducer.program.bundle import Project
from reducer.program.edit import Change, Edit, compatible
from reducer.program.entry import read_entry
from reducer.program.evidence import Evidence
from reducer.program.program import Tree

EVERY_PASS = dict.fromkeys([*PASSES, *(find for group in TRIMS + FREEZES for find in group), sizes.shrink_numbers])
# Four times the program is 4 times the work if that is linear, and up to 16 times if it is quadratic.
SMALL, LARGE, MOST_GROWTH = 10, 40, 6
# These grow in depth, which has a limit. Each level looks at all those around it, so only their sum is bounded.
DEEP = ("a long sum", "a chain of calls", "nested calls", "nested blocks")


@pytest.fixture
def low_limits(monkeypatch):
    """So that a small program is already past them."""
    for module, name in [
        (scopes, "MOST_REACHING"),
        (offers, "MOST_REACHING"),
        (offers, "MAX_CASCADE"),
        (flow, "MOST_NAMESAKES"),
        (knobs, "MOST_VALUES"),
        (repetition, "MAX_PERIOD"),
        (expressions, "MAX_LOOKS"),
        (values, "MAX_PARTS"),
    ]:
        monkeypatch.setattr(module, name, 2)
    monkeypatch.setattr(offers, "LONG_EDIT", 30)
    monkeypatch.setattr(expressions, "LONG_EXPRESSION", 30)


def work_by_analysis(shape, n):
    program, evidence = observed(shape, n)
    program.tree  # noqa: B018 (libcst's own work is left out)
    edits = []
    work = {"tree": lines_run(partial(Tree, program.source))}
    for find in EVERY_PASS:
        work[find.__name__] = lines_run(lambda find=find: edits.extend(find(program, evidence)))
    return work | {
        "weighing": lines_run(partial(offers.all_offers, program, evidence, [lambda *_: edits])),
        "choosing": lines_run(partial(compatible, edits)),
        "applying": lines_run(partial(apply, program, [])),
        "guessing": lines_run(partial(knobs.guesses, program, evidence)),
    }


@pytest.mark.parametrize("shape", SHAPES)
def test_analysis_grows_in_line_with_the_program(shape, low_limits):
    small, large = work_by_analysis(shape, SMALL), work_by_analysis(shape, LARGE)
    growth = {name: large[name] / small[name] for name in small}
    if shape in DEEP:
        growth = {"all": sum(large.values()) / sum(small.values())}
    assert {name: round(times, 1) for name, times in growth.items() if times > MOST_GROWTH} == {}


def test_skimming_follows_a_chain_of_functions_in_one_go(project):
    def skimming(n):
        (project / "m.py").write_text(lines("f{i} = lambda: f{after}()", n) + "\nunread = 1\nprint(f1)\n")
        whole = Project.read(read_entry("m.py"), {})
        (text,) = skim.skimmed(whole, {}, boldly=True).texts.values()
        assert text.count("lambda") == n and "unread" not in text
        return lines_run(partial(skim.skimmed, whole, {}, boldly=True))

    assert skimming(LARGE) < MOST_GROWTH * skimming(SMALL)


def test_new_names_are_found_without_going_through_all_earlier_ones():
    def renaming(n):
        program = program_of(lines("rate{i} = 1\ndef price{i}(cost{i}):\n    return cost{i} * rate{i}", n))
        find = partial(anonymize.renames, program, Evidence(program), ())
        names = {old: new for old, (new, _) in find().items()}
        outer = [new for old, new in names.items() if not old.startswith("cost")]
        assert len(set(outer)) == 2 * n
        assert not set(outer) & {new for old, new in names.items() if old.startswith("cost")}
        return lines_run(find)

    assert renaming(10 * LARGE) < 11 * renaming(LARGE)


def test_a_use_that_may_see_very_many_bindings_keeps_them_all_alive():
    rebindings = lines("if a:\n    x = {i}", 3 * scopes.MOST_REACHING)
    program = program_of(f"a = input()\nx = 0\n{rebindings}\nprint(x)")
    variable = program.tree.module.scope.variables["x"]
    assert set(scopes.reaching(variable.uses[0])) == set(variable.bindings)
    assert all(scopes.reached(binding) == variable.uses for binding in variable.bindings)


SPANS = st.tuples(st.integers(0, 12), st.integers(0, 4)).map(lambda span: Change(span[0], sum(span), ""))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.lists(SPANS, max_size=3).map(lambda changes: Edit.of("", 1, *changes)), max_size=6))
def test_edits_are_compatible_exactly_if_no_two_of_their_changes_overlap(edits):
    expected = []
    for edit in edits:
        if not any(ours.overlaps(theirs) for other in expected for theirs in other.changes for ours in edit.changes):
            expected.append(edit)
    assert compatible(edits) == expected


def test_no_analysis_goes_far_without_a_look_at_the_deadline():
    program, evidence = observed("one name rebound", 20)
    program.tree  # noqa: B018
    analyses = [
        partial(program_of, program.source),
        partial(Tree, program.source),
        partial(offers.offers, program, evidence, PASSES),
        partial(offers.tidied, program, evidence),
        partial(knobs.guesses, program, evidence),
    ]

    def too_late(analysis):
        with deadline.within(lambda: -1.0), pytest.raises(deadline.OutOfTime):
            analysis()

    for analysis in analyses:
        assert lines_run(partial(too_late, analysis)) < lines_run(partial(Tree, program.source))
