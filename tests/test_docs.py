"""The manual's examples run, and its links and its list of names hold."""

import inspect
import re
import shlex
import shutil
from pathlib import Path

import pytest
from samples import ESTIMATORS

import imrelm as package

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"))}


def examples(name):
    return re.findall(r"^```(python|sh)\n(.*?)^```", PAGES[name].read_text("utf-8"), re.S | re.M)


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
