"""A patched program must give out what the user's does."""

import numpy as np
import pytest

from reducer.acceptance.agreement import Agreement
from reducer.acceptance.closeness import Result, difference
from reducer.trials import scratch
from reducer.trials.trial import Results

HEADER = "import atexit, datetime, logging, pickle, random, sys, time\nimport numpy as np\n"
FIELD, WIDE = np.geomspace(1e-4, 1, 500), np.geomspace(1e-6, 1e4, 1000)


@pytest.fixture
def compare(run_trial, tmp_path):
    (folder := tmp_path.resolve() / "results").mkdir()

    def run(source, number=0, skewed=False):
        trial = run_trial(HEADER + source, {"focus": "compiles"}, results=Results(str(folder), 7, 1.7e9, skewed))
        assert not trial.error
        return trial

    return lambda before, after: Agreement(folder, lambda *which: run(before, *which)).difference(run(after))


@pytest.mark.parametrize(
    "template, changed",
    [
        ("print('weight', {})\nprint('row\\n' * 30_000)", "stdout"),
        ("print('half life {} s')", "stdout"),
        ("print(np.random.default_rng().normal() + {})", "stdout"),
        ("logging.warning('loss %s', {})", "stderr"),
        ("np.savez_compressed('w', a=[0, {}])", "the file w.npz"),
        ("pickle.dump({{'w': np.array([{}])}}, open('w.pkl', 'wb'))", "the file w.pkl"),
        ("log = open('log', 'w')\natexit.register(log.write, '{}')", "the file log"),
        ("open('w{}', 'w')", "the file w1.0"),
        ("w = np.ones(100_000)\nw[54_321] = {}", "`w`"),
        ("class C: pass\nc = C()\nc.history = [{{'loss': {}}}]", "`c`"),
    ],
)
def test_a_change_is_found_wherever_it_comes_out(compare, template, changed):
    assert compare(template.format(1.0), template.format(2.0)).startswith(f"it changes {changed}: ")


def test_timings_dates_unseeded_numbers_and_rounding_are_no_change(compare):
    source = (
        "start = time.perf_counter()\nlogging.basicConfig(format='%(asctime)s %(message)s')\n"
        "w = np.random.default_rng().normal(size=99) * {} \n"
        "logging.warning(random.random() + random.Random().random())\n"
        "np.save(time.strftime('%H%M%S'), w)\npickle.dump([w, datetime.datetime.now()], open('w.pkl', 'wb'))\n"
        "print(w.sum(), time.perf_counter() - start, datetime.datetime.now(), object())"
    )
    assert compare(source.format(1.0), source.format(1.000001)) == ""


def test_timings_and_settings_alone_are_nothing_to_compare(compare):
    source = "n = 70\nstart = time.time()\nprint('took', time.time() - start)"
    assert "no number to compare" in compare(source, source)


def test_an_array_of_another_type_is_a_change_even_if_nothing_shows_it(compare):
    source = "import jax.numpy as jnp\nprint(float(jnp.array({}([np.float16(1), 2.0]))[1]))"
    assert "float16' becomes 'float32" in compare(source.format("list"), source.format("np.asarray"))


def arrays(*values):
    return Result("", [np.array(values)])


@pytest.mark.parametrize(
    "ours, theirs, agree",
    [
        ([arrays(0.3, -1e9, -1e9, -1e9)], arrays(0.5, -1e9, -1e9, -1e9), False),
        ([arrays(0.0, -1e9)], arrays(0.5, -1e9 + 64), False),
        ([arrays(1e-9, 2e-9)], arrays(2e-9, 2e-9), False),
        ([arrays(1.0, np.nan)], arrays(1.0, 1.0), False),
        ([arrays(1.0, np.inf)], arrays(1.0, 1.0), False),
        ([arrays(1 + 1j)], arrays(1 + 2j), False),
        ([arrays(2**60)], arrays(2**60 + 1), False),
        ([arrays(1e-7, *range(1, 20), np.nan)], arrays(3e-7, *np.arange(1, 20) * 1.00001, np.nan), True),
        ([arrays(*FIELD)], arrays(*FIELD + 1e-6), True),
        ([arrays(*FIELD)], arrays(*FIELD + 1e-4), False),
        ([arrays(*WIDE)], arrays(*[-1.0] * 90, *WIDE[90:] * 1.000001), False),
        ([arrays(*FIELD)], arrays(FIELD[0] * 2, *FIELD[1:]), False),
        ([arrays(*FIELD, -1e9)], arrays(*FIELD * 1.001, -1e9 + 64), False),
        ([arrays(*FIELD, np.nan)], arrays(*FIELD + 1e-6, 1.0), False),
        ([arrays(1.0), arrays(1.1)], arrays(1.15), True),
        ([arrays(1.0), arrays(1.1)], arrays(2.0), False),
        ([Result("loss 0.71"), Result("loss 0.75")], Result("loss 0.69"), True),
        ([Result("loss 0.71"), Result("loss 0.75")], Result("loss 0.00"), False),
        ([Result("loss 0.1234")], Result("loss 0.1235"), True),
        ([Result("loss 0.1")], Result("loss 0.2"), False),
        ([Result("100000 rows")], Result("100001 rows"), False),
        ([Result("a\nb")], Result("a"), False),
        ([Result("a")], Result("a\nb"), False),
    ],
)
def test_each_number_is_judged_by_its_own_size_and_noise(ours, theirs, agree):
    assert (difference(ours, theirs) is None) == agree


def test_work_that_a_pool_finishes_at_exit_is_compared(compare):
    source = (
        "import concurrent.futures\npool = concurrent.futures.ThreadPoolExecutor(1)\n"
        "pool.submit(lambda: time.sleep(0.2) or np.save('w', [{}]))"
    )
    assert compare(source.format(1.0), source.format(2.0)).startswith("it changes the file w.npy")


def test_a_folder_beside_the_project_that_goes_during_a_run_is_not_the_programs_doing(run_trial, project, tmp_path):
    (results := tmp_path.resolve() / "results").mkdir()
    (other := tmp_path.resolve() / "other").mkdir()
    (other / "inner").mkdir()
    (project / "link").symlink_to(other / "inner")
    mirror = scratch.Mirror((project,), links=(project / "link",))
    setup, source = {"focus": "compiles", "mirror": mirror, "allow_write": (other,)}, f"os.rmdir('{other}/inner')"
    trial = run_trial("import os\n" + source, setup, results=Results(str(results), 7, 1.7e9, False))
    assert not trial.error and set(trial.details["outcome"]["given_out"]) == {"stdout", "stderr"}
