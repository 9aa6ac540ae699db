"""What the estimators share is described once, yet `help` shows all of it for each."""

import inspect
import re

import pytest
from samples import ESTIMATORS

from imrelm.textbook import ELMClassifier, ELMRegressor


def described(public):
    return re.findall(r"\w+", " ".join(re.findall(r"^(.*) : .*\n    \S", public.__doc__, re.M)))


@pytest.mark.parametrize("kind", [*ESTIMATORS, ELMClassifier, ELMRegressor])
def test_a_class_describes_each_parameter_and_attribute_once(kind):
    headings = re.findall(r"^(\w+)\n-+$", kind.__doc__, re.M)
    assert headings == ["Parameters", "Attributes", "References", "Examples"]
    assert f"import {kind.__name__}" in kind.__doc__
    assert set(re.findall(r"\[\d\]", kind.__doc__)) == set(re.findall(r"(\[\d\])_", kind.__doc__))
    attributes = [name for name in dir(kind) if re.fullmatch(r"[a-z]\w*_", name)]
    for name in *inspect.signature(kind).parameters, *attributes:
        assert described(kind).count(name) == 1, name


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_method_borrows_only_what_it_does_not_describe(kind):
    assert described(kind.score) == ["X", "y", "sample_weight"]
    assert "matched by name" in kind.partial_fit.__doc__
    assert "matched by name" not in kind.fit.__doc__
