"""The manual's examples run, its links hold, and every public name is documented."""

import ast
import doctest
import inspect
import re
import shlex
import shutil
import textwrap
from pathlib import Path

import pytest
from samples import ESTIMATORS

import imrelm as package

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"))}


def examples(name):
    return re.findall(r"^```(python|sh)\n(.*?)^```", PAGES[name].read_text("utf-8"), re.S | re.M)


@pytest.mark.filterwarnings("ignore:There are values far outside")  # As in any real test set.
@pytest.mark.parametrize("name", sorted(filter(examples, PAGES)))
def test_examples_run(name, imrelm, threads, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    shutil.copytree(ROOT / "examples", "examples")
    names = {}
    for language, code in examples(name):
        if language == "python":
            exec(code, names)
            continue
        for line in code.splitlines():
            program, *words = shlex.split(line, comments=True)
            assert program == "imrelm"
            result = imrelm("", *words)
            assert result.status == 0, result.err


@pytest.mark.parametrize("name", sorted(PAGES))
def test_links_lead_somewhere(name):
    for link, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", PAGES[name].read_text("utf-8")):
        target = PAGES[name].parent / (link or name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_public_name_is_in_the_api_page():
    documented = set(
        re.findall(r"\w+", " ".join(re.findall("`.*?`", PAGES["api.md"].read_text("utf-8"))))
    )
    parameters = [name for kind in ESTIMATORS for name in inspect.signature(kind).parameters]
    assert {*package.__all__, *package.linalg.__all__, *parameters} <= documented


PUBLIC = {name: getattr(home, name) for home in (package, package.linalg) for name in home.__all__}
del PUBLIC["DataWarning"]  # It is only ever caught or filtered.


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(verbose=False)
    for test in doctest.DocTestFinder().find(PUBLIC[name]):
        runner.run(test)
    assert runner.tries and not runner.failures


def with_methods(public):
    """Yield a function, or a class and those of its public methods that imrelm defines."""
    if public is not package.linalg.CholeskyFactor:  # Only `forced_cholesky` constructs one.
        yield public
    for name, method in inspect.getmembers(public, inspect.isfunction):
        if not name.startswith("_") and method.__module__.startswith("imrelm."):
            yield method


@pytest.mark.parametrize("name", PUBLIC)
def test_every_parameter_is_documented(name):
    for public in with_methods(PUBLIC[name]):
        assert public.__doc__, public
        entries = dict(re.findall(r"^(\w+) : (.*)", inspect.cleandoc(public.__doc__), re.M))
        for parameter in inspect.signature(public).parameters.values():
            assert parameter.name in {"self", *entries}, public
            if public in ESTIMATORS:
                stated = entries[parameter.name].rpartition("default=")[2]
                assert ast.literal_eval(stated) == parameter.default


@pytest.mark.parametrize("name", PUBLIC)
def test_docstrings_stand_in_the_source_where_an_editor_finds_them(name):
    for public in with_methods(PUBLIC[name]):
        (written,) = ast.parse(textwrap.dedent(inspect.getsource(public))).body
        assert ast.get_docstring(written) == inspect.cleandoc(public.__doc__), public
