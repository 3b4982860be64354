import pytest
from helpers import program_of, write

from reducer.passes import hoisting, synthetic
from reducer.program.apply import apply
from reducer.program.bundle import Project, bundle
from reducer.program.edit import compatible
from reducer.program.entry import read_entry
from reducer.program.program import Program

pytestmark = pytest.mark.usefixtures("quick_compiles")

TRAINER = """
    import argparse, timeit
    import jax
    import numpy as np

    class Loader:
        def __iter__(self):
            for length in range(3, 9):
                yield {"tokens": np.ones((2, length))}

    class Trainer:
        def __init__(self, options):
            self.options = options
            self.step = jax.jit(lambda x, scale: x * scale * options.gain)

        def fit(self, loader):
            for batch in loader:
                self.step(batch["tokens"], self.options.scale)

    def main():
        trainer = Trainer(argparse.Namespace(scale=3, gain=2, owner="zanzibar"))
        trainer.fit(Loader())

    timeit.timeit(main, number=1)
"""


def hoisted(program, evidence, find=hoisting.hoist_frames):
    return apply(program, [next(find(program, evidence))], evidence.pins)


def test_the_innermost_frame_runs_as_often_without_its_launcher_and_loader(evidence_of, run_trial):
    program = program_of(TRAINER)
    source = hoisted(program, evidence_of(program)).source
    assert "timeit" not in source and "Loader" not in source and "def fit" not in source
    culprit = run_trial(source).measurement.culprit("compiles")
    assert (culprit.compiles, culprit.recompiled_for) == (6, "new shapes")


def test_what_was_made_for_each_call_still_is_and_a_large_array_is_made_once(evidence_of, run_trial):
    program = program_of("""
        import jax, jax.numpy as jnp
        def main(x):
            for _ in range(5):
                f = jax.jit(lambda x: x + 1)
                f(x)
        main(jnp.ones(10**6))
    """)
    source = hoisted(program, evidence_of(program)).source
    assert source.index("jnp.ones") < source.index("in range(5)") < source.index("jax.jit") and "main" not in source
    assert run_trial(source).measurement.culprit("compiles").recompiled_for == "a new function"


def test_a_frame_in_another_module_is_hoisted_while_the_modules_are_apart(evidence_of, run_trial, project):
    lib = "import jax\nstep = jax.jit(lambda k: k, static_argnums=0)\ndef run(ks):\n    for k in ks:\n        step(k)"
    write(project, {"lib.py": lib, "main.py": "import lib\nlib.run([7, 8, 9, 10])"})
    program = Program(bundle(Project.read(read_entry("main.py"), {"lib": project / "lib.py"}), {}).source)
    candidate = hoisted(program, evidence_of(program))
    assert candidate.modules and "def run" not in candidate.source
    trial = run_trial(candidate.source)
    assert trial.measurement["compiles"] == 4 and not trial.details["modules"]


def test_a_function_that_a_library_launches_is_called_with_what_it_got(evidence_of):
    program = program_of("import jax\ndef main(k):\n    jax.jit(abs)(k)\nlist(map(main, [7]))")
    assert hoisted(program, evidence_of(program), hoisting.call_directly).source.endswith("k = 7\nmain(k)\n")


def test_a_config_object_becomes_the_values_that_are_read_of_it(evidence_of):
    program = program_of(TRAINER)
    (made,) = (call for call in program.tree.find("Call") if call.callee == "argparse.Namespace")
    assert evidence_of(program).value(made).spelled(x64=False) == "SimpleNamespace(scale=3, gain=2)"


def test_an_object_whose_methods_are_called_is_no_config(evidence_of):
    program = program_of("import jax, random\nrng = random.Random(0)\njax.jit(abs)(rng.randrange(3))")
    assert evidence_of(program).value(program.tree.find("Call")[0]).spelled(x64=False) is None


def test_a_lookup_becomes_the_function_that_it_gave_and_a_transformation_does_not(evidence_of):
    program = program_of("import jax\ndef f(x):\n    return x\njax.jit(jax.grad({'a': f}['a']))(1.0)")
    (edit,) = synthetic.replace_lookups(program, evidence_of(program))
    assert apply(program, [edit]).source.endswith("jax.jit(jax.grad(f))(1.0)\n")


def test_a_librarys_option_object_stays_its_own_when_its_call_is_hoisted_or_frozen(evidence_of, run_trial, project):
    solvers = """\
import jax
class Controller:
    def __init__(self, rtol):
        self.rtol = rtol
def solve(x, controller):
    assert isinstance(controller, Controller)
    return jax.jit(lambda x: x * controller.rtol)(x)
"""
    write(project, {"solvers.py": solvers})
    program = program_of("""
        import solvers
        def main(rtol):
            controller = solvers.Controller(rtol)
            solvers.solve(1.0, controller)
        main(0.5)
    """)
    evidence = evidence_of(program)
    frozen = apply(program, compatible(synthetic.freeze_settings(program, evidence)), evidence.pins)
    for candidate in (hoisted(program, evidence), frozen):
        assert "solvers.Controller(" in candidate.source and run_trial(candidate.source).error is None


def test_a_hoisted_constructor_gets_the_arguments_of_its_call(evidence_of):
    program = program_of("""
        import jax
        class Model:
            def __init__(self, activation):
                jax.jit(activation)(1.0)
        Model(jax.nn.relu)
    """)
    assert "activation = jax.nn.relu" in hoisted(program, evidence_of(program)).source
