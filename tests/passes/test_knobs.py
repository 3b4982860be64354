import pytest
from helpers import program_of, write

from reducer.editing.knobs import guesses
from reducer.editing.offers import cuts, edits_of, failures, keys_of
from reducer.passes import blocks, statements, synthetic
from reducer.program.apply import apply
from reducer.program.derived import NotDerivable, TwoSizes
from reducer.program.evidence import Evidence

pytestmark = pytest.mark.usefixtures("quick_compiles")


@pytest.mark.parametrize(
    "here, lower, text",
    [(48, 20, "4 * n + 4"), (9, 2, "n - 2"), (33, 12, "3 * n"), (7, 7, "7"), (121, 16, None), (2048, 16, None)],
)
def test_a_number_is_written_in_terms_of_the_knob_only_where_two_sizes_can_tell(here, lower, text):
    if text is None:
        with pytest.raises(NotDerivable):
            TwoSizes("n", 11, 4).number(here, lower)
    else:
        assert (derived := TwoSizes("n", 11, 4).number(here, lower)) == here and f"{derived}" == text


def test_a_size_from_a_config_file_is_the_first_guess_at_a_knob(evidence_of, project):
    write(project, {"c.json": '{"layers": 4, "heads": 4}'})
    program = program_of("""
        import json, jax
        config = json.load(open("c.json"))
        def f(x):
            for _ in range(config["layers"]):
                x = x * config["heads"] + 4
            return x
        jax.jit(f)(1.0)
    """)
    source = guesses(program, evidence_of(program))[0].applied(program).source
    assert "n = 4" in source and "range(n)" in source and 'config["heads"] + 4' in source


def test_what_is_frozen_still_follows_the_knob(evidence_of):
    program = program_of(
        """
        n = 6
        import jax, numpy as np
        def load(rows):
            return np.ones((2 * rows + 1, 3)), np.ones(rows * rows), [[0.5] * 20 for _ in range(rows)]
        a, b, c = load(n)
        jax.jit(lambda *xs: 1)(a + 1, b + 1, list(c))
        """,
        knob="n",
    )
    evidence = evidence_of(program, lower=3)
    source = apply(program, cuts(program, evidence, [synthetic.freeze_inputs]), evidence.pins).source
    assert "(2 * n + 1, 3)" in source and "rows * rows" in source
    assert evidence.value(program.tree.find("ListComp")[0]).spelled(x64=False) == "[[0.5] * 20] * n"


def test_cutting_the_tail_leaves_a_generator_a_generator(evidence_of):
    program = program_of(
        "import jax\ndef steps():\n    jax.jit(abs)(1)\n    print(2)\n    yield 3\nfor _ in steps(): pass"
    )
    evidence = evidence_of(program, oracle="compile_time>1")
    source = apply(
        program, cuts(program, evidence, [statements.drop_after_culprit, blocks.run_once]), evidence.pins
    ).source
    assert "yield 3" in source and "in steps()" in source and "print" not in source


def test_two_identical_statements_are_two_edits():
    program = program_of("f(1)\nf(1)")
    assert len(set(keys_of(statements.drop_statements(program, Evidence(program)), program).values())) == 2


def test_a_pass_that_raises_is_skipped_and_counted():
    def faulty(program, evidence):
        raise KeyError

    program = program_of("f(1)")
    assert len(edits_of(program, Evidence(program), [faulty, statements.drop_statements])) == 1
    assert failures.pop("faulty") == 1
