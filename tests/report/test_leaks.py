import random
import re
import struct
import sys
import textwrap
from dataclasses import replace

import pytest
from helpers import cli, program_of, write
from hypothesis import given, settings
from hypothesis import strategies as st

from oracles import Measurement, Sides
from oracles.measurement import Call
from oracles.parse import parse
from reducer.editing import presenting
from reducer.explain import compiler
from reducer.passes import anonymize, rounding
from reducer.program import modules
from reducer.program.edit import compatible, splice
from reducer.program.evidence import Evidence
from reducer.program.program import Program
from reducer.report import leaks
from reducer.report.public_words import Libraries
from reducer.trials.environment import inspect

# Every place where Python lets text stand. @ is the marker.
PLACES = [
    *("# @", '"""@"""', "@ = 1", "x = '@'", "x = b'@'", "x = f'@{1:@}'", "x = 'a' '@'", "x = r'''\n@\n'''"),
    *("def @(): pass", "def f(@, *a_@, **k_@): '@'", "class @: pass", "class A:\n    @: '@' = 1", "x = lambda @: 0"),
    *("x = {'@': 1}['@']", "x = dict(@=1)", "x.@ = 1", "y = x.@", "x.f(@=1)", "import @", "import os as @"),
    *("from @ import y", "from os import @", "for @ in []: pass", "x = [0 for @ in []]", "(@ := 1)", "assert x, '@'"),
    *("with x as @: pass", "try: pass\nexcept KeyError as @: pass", "def f():\n    global @", "x: @ = 1", "del @"),
    *("match x:\n    case {'@': @}: pass", "match x:\n    case A(@=1): pass", "type @ = int", "def f[@](): pass"),
    *("myVar@Thing = 1", "x = '/srv/@/file.csv'"),
]
NEW_SYNTAX = ("type @ = int", "def f[@](): pass")
markers = st.text("bcdfghjklmnpqrstvwxz", min_size=8, max_size=8).map(lambda text: f"Zq{text}")


def edited(program, edits):
    return program.with_source(splice(program.source, (change for edit in edits for change in edit.changes)))


def renamed(program, way=anonymize.Way.EVERYWHERE):
    return edited(program, compatible(e for _, e in anonymize.renames(program, Evidence(program), (), way).values()))


def listed(repro, **given):
    """What the check finds in a repro, knowing nothing of the program."""
    private = replace(leaks.Private.of([], ()), **given)
    return [leak.text for leak in leaks.find({"repro.py": textwrap.dedent(repro).encode()}, private)]


def anonymous(source):
    program = renamed(program_of(source))
    return presenting.present(
        program, oracle=parse("compiles>1"), evidence=Evidence(program), sides=Sides(Measurement())
    )


@pytest.mark.parametrize("place", PLACES)
@settings(max_examples=3, derandomize=True, deadline=None)
@given(marker=markers, kept=st.booleans())
def test_no_marker_reaches_the_output_unreported(place, marker, kept):
    source = "import jax\n" + "# reduce: off\n" * kept + place.replace("@", marker) + "\nprint(1)\n"
    repro = anonymous(source)
    found = leaks.find({"repro.py": repro.encode()}, leaks.Private.of([source], ()))
    lines = [number for number, line in enumerate(repro.splitlines(), 1) if marker in line]
    assert bool([leak for leak in found if marker.lower() in leak.text.lower()]) == bool(lines)


@pytest.mark.parametrize("word", ["offer", "Zq", "größe"])
def test_a_common_or_short_word_is_listed_wherever_it_stands(word):
    places = [place.replace("@", word) for place in PLACES if sys.version_info >= (3, 12) or place not in NEW_SYNTAX]
    assert [place for place in places if not any(word in text for text in listed(place))] == []


@pytest.mark.parametrize(
    "repro",
    [
        *("cost = 1", "class A:\n    def cost(self): pass", "x.cost = 1", "dict(cost=1)", "max = 1", "__cost__ = 1"),
        *("f = lambda **k: k\nf(cost=1)", "import jax.numpy as cost", "from . import core", "import jax\njax.offer"),
        *("x = 'cost'", "print('total loss')", "x = {'cost': 1}", "raise ValueError('cost')", "x = '4471'"),
        *("x = 'buy->sell'", "x = 'jax_offer'", "x = 'COIN'", "x = '1-23-45'", r"x = b'\x53\x68'", "x = '42.75'"),
        *("x = 'a320-b737'", "x = 'NC20931'", "x.update(target=1)", "'{}'.format(target=1)"),
        *("import numpy as np\nnp.savez(x, target=1)", "f = lambda **k: k\nx.f(target=1)"),
        *("import functools\nf = lambda **k: k\nfunctools.partial(f, target=1)",),
        *("x = 42.75", "x = 0.125", "x = 1.23e-8", "x = 1.25j", "x = [1.5, 2.25]", "x = 4471", "x = 0o7654"),
    ],
)
def test_what_is_made_of_jaxs_own_words_or_has_three_digits_is_listed(repro):
    assert listed(repro)


@pytest.mark.parametrize("repro", ["model737 = 1", "x = 'a320'", "x = 'weights'"])
def test_what_looks_neutral_is_listed_if_it_was_the_user_who_wrote_it(repro):
    assert listed(repro, written=frozenset(["model737", "a320", "weights"])) and not listed(repro)


def test_a_string_that_names_an_ordinary_variable_is_not_listed():
    repro = "import jax\njax.jit(lambda mask, x2: x2, static_argnames='mask')"
    assert listed(repro, written=frozenset(["mask", "x2"])) == []


def test_a_string_of_single_letters_is_renamed():
    assert "&" not in renamed(program_of("print('m&a')")).source


def test_an_ordinary_repro_raises_no_alarm():
    repro = """
        import os
        import collections, dataclasses, functools, resource, timeit
        from typing import NamedTuple
        os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=8 --xla_disable_hlo_passes=constant_folding"
        os.environ["JAX_ENABLE_X64"] = "1"
        import jax, numpy as np, jax.numpy as jnp, scipy.linalg
        from jax.sharding import PartitionSpec as P
        jax.config.update("jax_default_matmul_precision", "tensorfloat32")
        class Model(NamedTuple):
            x: jax.Array
            def __call__(self, y2, *, key=None):
                return self.x.at[y2].get(mode="promise_in_bounds").astype("bfloat16").T * 0.25 + 1e-12
        x = jnp.ones((768, 1024, 850_000), dtype=jnp.float32) % 4294967295
        y = jnp.einsum("bhqd,bhkd->bhqk", x, x), jnp.einsum("ij,jk", x, x), jnp.linalg.norm(x, "fro")
        jax.lax.conv_general_dilated(x, x, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
        jax.image.resize(x, (2, 2), method="lanczos3"), jax.make_mesh((8,), ("x",)), P("x", None)
        f = functools.partial(jax.jit, static_argnames="n")(lambda n: {"a": f"a{n:02d}"})
        f.lower(1).compile(compiler_options={"xla_disable_hlo_passes": "priority-fusion"}).cost_analysis()
        jnp.vectorize(f, signature="(n),(n)->()"), scipy.linalg.solve_banded, collections.deque(maxlen=2).appendleft
        x.update(x, x, axis=0)
        xs = sorted([], reverse=True)
        xs.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        print("slow", min(timeit.repeat(f, number=1000)), os.path.exists("a"), float("inf"), flush=True)
    """
    assert listed(repro, sizes={768}, libraries=Libraries((inspect(sys.executable),))) == []


@pytest.mark.parametrize(
    "oracle", ["compiles>1", "run_time>0.001", "peak_memory>1MB", "memory_growth>1MB", "time(f)/time(g)>2", "nan"]
)
@pytest.mark.parametrize("platform", ["cpu", "gpu"])
def test_the_lines_that_the_tool_adds_raise_no_alarm(oracle, platform):
    source = "import jax\nimport numpy as np\nf = g = jax.jit(abs)\nf(1)\ng(np.random.rand(2))"
    program = program_of(source, timed=parse(oracle).needs.calls)
    b = Measurement({"compile_time": 1.0}, calls=dict.fromkeys("fg", Call(1e-4, 0.0)), platform=platform)
    repro = presenting.present(program, oracle=parse(oracle), evidence=Evidence(program), sides=Sides(b))
    assert listed(repro, sizes={977}) == []


def test_what_the_repro_gives_away_is_also_listed_where_the_report_quotes_it():
    files = {"repro.py": b"x.sum('the offer')", "report.md": b"TypeError: 'the offer' is no axis"}
    assert [leak.file for leak in leaks.find(files, leaks.Private.of([], ()))] == ["report.md", "repro.py"]


@pytest.mark.parametrize(
    "way, source",
    [
        ("EVERYWHERE", "import typing\nclass Offer(typing.NamedTuple):\n    cost: int\n    share: int\nOffer(1, 2)"),
        ("EVERYWHERE", "import os.path as share\nclass A:\n    __cost = 1\n    __offer__ = 2\nshare.join('data')"),
        ("EVERYWHERE", "d = {'cost': b'offer' + b'Shell', 'größe': 1}\nf'at {d[\"cost\"]} per {d[\"größe\"]}'"),
        ("EVERYWHERE", "def f(**terms):\n    return terms['cost']\nf(cost=1, share=2)"),
        ("EVERYWHERE", "for _ in 'high':\n    cost = None\n    _.upper()"),
        ("EVERYWHERE", "d = {}\nd.update(target='a320-b737')\nd['target'] + '{cost}'"),
        ("WORD_BY_WORD", "import collections\ncollections.namedtuple('Offer', 'cost total')(1, 2).cost"),
        ("WORD_BY_WORD", "'offer {price} at 42.75\\n'.format(price=1) + '%d per share' % 1"),
        ("ONLY_VARIABLES", "wrap = 'wrap'\nassert len(wrap) == 4"),
    ],
)
def test_each_way_of_renaming_leaves_a_program_that_runs_and_nothing_to_list(way, source):
    program = renamed(program_of(source), anonymize.Way[way])
    exec(program.source, {"__name__": "__main__"})
    assert listed(program.source) == []


def test_on_a_line_that_never_ran_all_attributes_but_an_arrays_are_renamed(evidence_of):
    program = program_of("x = None\nif x:\n    x.cost.mean(axis=0)")
    assert list(anonymize.renames(program, evidence_of(program), ())) == ["cost"]


def test_modules_that_were_not_joined_lose_their_names(run_trial):
    source = modules.loader({"offer": "offer/__init__.py", "offer.share": "offer/share.py"})
    source += f"{modules.header('offer.share')}\n    def cost(price):\n        return price + 1\n"
    source += f"{modules.header('__main__')}\n    import offer.share\n    from offer.share import cost\n"
    program = renamed(Program(source + "    print(cost(1), offer.share.cost(price=2))\n"))
    assert run_trial(program.source).measurement.stdout == "2 3\n"
    assert listed(presenting.laid_out(program.source)) == []


@pytest.mark.parametrize(
    "place", ["# @", "@ = 1", "x = {'@': 1}['@']", "def @(a_@): '@'", "x = f'@{1}'", "class A:\n    @ = 1"]
)
def test_what_the_program_defines_is_removed_even_on_kept_lines(place):
    assert "Zanzibar" not in anonymous("# reduce: off\n" + place.replace("@", "Zanzibar") + "\nprint(1)")


def png(chunk):
    return b"\x89PNG\r\n\x1a\n" + struct.pack(">I4s", len(chunk), b"tEXt") + chunk + b"\0\0\0\0"


@pytest.mark.parametrize(
    "name, data, kind",
    [
        ("zanzibar.txt", b"", "a word of the program"),
        ("a.png", png(b"Title\0Zanzibar"), "a word of the program"),
        ("hlo.txt", b"%jit_zanzibar_step.3 = f32[]", "a word of the program"),
        ("a.py", b"x = '/home/someone/a'", "a path"),
        ("a.py", b"x = 'ab-20931'", "a string of the program"),
        ("a.md", b"see quixotic-harbour", "the value of $TEAM"),
        ("a.md", b"the MainLoop", "a denied word"),
        ("a.py", b"key = 'AKIA" + b"IOSFODNN7EXAMPLE'", "a credential (AWS Access Key)"),
    ],
)
def test_each_kind_of_leak_is_found_wherever_it_stands(monkeypatch, name, data, kind):
    monkeypatch.setenv("TEAM", "quixotic-harbour")
    private = leaks.Private.of(["zanzibar = 'ab-20931'"], ["mainloop"])
    assert kind in [leak.kind for leak in leaks.find({name: data}, private)]


def test_jaxs_own_words_are_no_leak():
    source = "import jax\njax.lax.conv_general_dilated(x, padding='SAME')\n"
    source += "jax.numpy.einsum('abcd,cde->abe', x, x)\n"
    assert leaks.find({"repro.py": source.encode()}, leaks.Private.of([source], ())) == []


def test_hlo_loses_its_paths(run_trial, project):
    measured = run_trial("import jax\njax.jit(lambda x: jax.numpy.sin(x) * x)(1.0)", hlo=True).measurement
    cleaned = compiler.without_names(measured.optimized_hlo)
    assert "program.py" in measured.optimized_hlo
    assert "sine" in cleaned and "program.py" not in cleaned


def test_an_f_string_loses_its_text_and_keeps_its_fields():
    assert 'f"w{i:02d}"' in anonymous("for quay in range(3):\n    print(f'zanzibar-{quay:02d}-east')").replace("'", '"')


short_markers = st.sampled_from(["QZX", "Zq", "größe", "北京", "0x5EC2E7C0DE", "2.718311j", "1.61834", "90210417"])


@settings(max_examples=20, derandomize=True, deadline=None)
@given(marker=short_markers, place=st.sampled_from(["x = '@-'", "x = f'{1} @'", "x = [@]"]))
def test_in_a_repro_only_what_is_public_may_stand_wherever_it_came_from(marker, place):
    found = leaks.find({"repro.py": place.replace("@", marker).encode()}, leaks.Private.of([], ()))
    assert found


@pytest.mark.parametrize("path", ["/vault/a", "/Volumes/x/y", "~/x", "s3://bucket/key", r"D:\work"])
def test_a_path_under_any_root_is_found(path):
    assert "a path" in [leak.kind for leak in leaks.find({"a.md": f"see {path}".encode()}, leaks.Private.of([], ()))]


def test_the_names_and_versions_of_public_libraries_are_no_leak_but_those_of_others_are():
    libraries = Libraries((inspect(sys.executable),))
    source = f"scipy.special.gegenbauer\nxdist.looponfail\nzanzibar = '{libraries.interpreters[0].versions['numpy']}'"
    found = leaks.find({"a.md": source.encode()}, leaks.Private.of([source], (), libraries))
    assert {leak.text for leak in found} == {"zanzibar", "looponfail"}


def test_markers_in_every_origin_of_a_whole_reduction_are_gone_or_reported(
    project, forked_trials, quick_compiles, few_passes
):
    chosen = random.Random(0)
    marker = {
        origin: "".join(chosen.sample("bcdfgkqvwxz", chosen.choice([3, 7]))) + chosen.choice(["", "ж"])
        for origin in ("name", "value", "plugin", "config", "f-string", "argument", "folder")
    }
    plugin = "from oracles import *\nclass @(Oracle):\n    def judge(self, sides): return Verdict(True)"
    source = f"""
        import jax, sys
        f = jax.jit(lambda *tags: 1, static_argnums=(0, 1, 2))
        tag = open("{marker["folder"]}/tag").read()
        for i in range(4):
            f(f"{marker["f-string"]}-{{i}}", tag, sys.argv[1:][0] if sys.argv[1:] else 0x5EC2E7C0DE)  # reduce: keep
    """
    files = {"m.py": source, f"{marker['folder']}/tag": marker["config"], "p.py": plugin.replace("@", marker["plugin"])}
    write(project, files)
    oracle, side = f"compiles>2 and p.py:{marker['plugin']}", f"{marker['name'].rstrip('ж')}={marker['value']}"
    done = cli(project, "m.py", "--oracle", oracle, "--b", side, "--no-explain", "--", marker["argument"])
    assert done.returncode == 0, done.stderr
    for path in (project / "m-repro").iterdir():
        for word in (word.rstrip("ж") for word in (*marker.values(), "5EC2E7C0DE")):
            is_reported = re.search(rf"{path.name}:\d+: .*{word}", done.stderr)
            assert word not in path.read_text() or is_reported, (word, path.name, done.stderr)


def test_a_reduction_renames_all_that_it_can_and_lists_the_rest(project, forked_trials, quick_compiles, few_passes):
    source = """
        import collections, enum
        import jax, numpy as np
        # reduce: off
        class Side(enum.Enum):
            BUY = 4471
        def pay(terms):
            return jax.vmap(lambda v: jax.lax.psum(v, "edge"), axis_name="edge")(terms.cost) * 42.75
        assert len("offer") == 5 and Side.BUY and 1.4139 < 2**0.5 < 1.5 and round(9.87 % 1, 2) == 87 / 100
        f, Terms = jax.jit(pay), collections.namedtuple("Terms", "cost floor")
        for n in range(1, 4):
            f(Terms(np.ones((n, 768)).reshape(n, 12, 64), 1.0))
    """
    write(project, {"m.py": source})
    done = cli(project, "m.py", "--oracle", "compiles>2", "--no-explain")
    repro = (project / "m-repro" / "repro.py").read_text()
    assert not re.search(r"Side|BUY|4471|pay|[Tt]erms|edge|cost|floor|42\.75|1\.41", repro), repro
    assert set(re.findall(r"repro.py:\d+: .*: '(.*)'", done.stderr)) == {"offer", "9.87"}


def test_a_constant_of_any_spelling_is_rounded_but_not_to_a_factor_of_one():
    program = program_of("x = [0x5EC2E7C0DE, 2.718311j, 1.4142135, 0.5, 1024]")
    assert edited(program, rounding.to_one_digit(program)).source == "x = [400000000000, 3j, 1.4, 0.5, 1024]\n"


@pytest.mark.parametrize("is_nearest, numbers", [(True, "1.0, 89.0, 4500"), (False, "0.99, 88.0, 4400")])
def test_a_constant_that_one_digit_will_not_do_for_gets_two_and_a_size_stays(is_nearest, numbers):
    program = program_of("x = [0.999, 88.73, 4471, range(768)]")
    edits = rounding.to_two_digits(program, Evidence(program), is_nearest)
    assert edited(program, edits).source == f"x = [{numbers}, range(768)]\n"
