import random
import re
import struct
import sys

import pytest
from helpers import cli, program_of, write
from hypothesis import given, settings
from hypothesis import strategies as st

from oracles import Measurement, Sides
from oracles.parse import parse
from reducer.editing import presenting
from reducer.explain import compiler
from reducer.passes import anonymize
from reducer.program.edit import compatible, splice
from reducer.program.evidence import Evidence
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
markers = st.text("bcdfghjklmnpqrstvwxz", min_size=8, max_size=8).map(lambda text: f"Zq{text}")


def anonymous(source):
    program = program_of(source)
    edits = compatible(edit for _, edit in anonymize.renames(program, Evidence(program), ()).values())
    program = program.with_source(splice(program.source, (change for edit in edits for change in edit.changes)))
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
    assert [leak.line for leak in found if leak.text == marker.lower()] == lines[:1]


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
    source = "import jax\njax.lax.conv_general_dilated(x, padding='SAME')  # the compile time\n"
    source += "jax.numpy.einsum('abcd,cde->abe', x, x)\n"
    assert leaks.find({"repro.py": source.encode()}, leaks.Private.of([source], ())) == []


def test_hlo_loses_its_paths(run_trial, project):
    measured = run_trial("import jax\njax.jit(lambda x: jax.numpy.sin(x) * x)(1.0)", hlo=True).measurement
    cleaned = compiler.without_names(measured.optimized_hlo)
    assert "program.py" in measured.optimized_hlo
    assert "sine" in cleaned and "program.py" not in cleaned


def test_an_f_string_loses_its_text_and_keeps_its_fields():
    assert 'f"a{i:02d}"' in anonymous("for quay in range(3):\n    print(f'zanzibar-{quay:02d}-east')").replace("'", '"')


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


@pytest.mark.parametrize("seed", range(2))
def test_markers_in_every_origin_of_a_whole_reduction_are_gone_or_reported(project, seed):
    chosen = random.Random(seed)
    marker = {
        origin: "".join(chosen.sample("bcdfgkqvwxz", chosen.choice([3, 7]))) + chosen.choice(["", "ж"])
        for origin in ("name", "value", "plugin", "config", "f-string", "argument", "folder")
    }
    plugin = "from oracles import *\nclass @(Oracle):\n    def judge(self, sides): return Verdict(True)"
    source = f"""
        import jax, sys
        f = jax.jit(lambda *tags: 1, static_argnums=(0, 1, 2))
        tag = open("{marker["folder"]}/tag").read()
        for i in range(8):
            f(f"{marker["f-string"]}-{{i}}", tag, sys.argv[1:][0] if sys.argv[1:] else 0x5EC2E7C0DE)  # reduce: keep
    """
    files = {"m.py": source, f"{marker['folder']}/tag": marker["config"], "p.py": plugin.replace("@", marker["plugin"])}
    write(project, files)
    oracle, side = f"compiles>4 and p.py:{marker['plugin']}", f"{marker['name'].rstrip('ж')}={marker['value']}"
    done = cli(project, "m.py", "--oracle", oracle, "--b", side, "--no-explain", "--", marker["argument"])
    assert done.returncode == 0, done.stderr
    for path in (project / "m-repro").iterdir():
        for word in (word.rstrip("ж") for word in (*marker.values(), "5EC2E7C0DE")):
            is_reported = re.search(rf"{path.name}:\d+: .*{word}", done.stderr)
            assert word not in path.read_text() or is_reported, (word, path.name, done.stderr)


def test_a_constant_of_any_spelling_is_rounded_but_not_to_a_factor_of_one():
    program = program_of("x = [0x5EC2E7C0DE, 2.718311j, 1.4142135, 0.5, 1024]")
    changes = [change for edit in anonymize.round_constants(program, Evidence(program)) for change in edit.changes]
    assert splice(program.source, changes) == "x = [400000000000, 3j, 1.4, 0.5, 1024]\n"
