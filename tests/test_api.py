"""Every public name is documented, its examples run, and docs/api.md is up to date."""

import doctest
import inspect
import re
from dataclasses import dataclass

import matplotlib.pyplot as plt
import pytest
import write_api
from sklearn.base import BaseEstimator
from sklearn.utils.metaestimators import available_if
from write_api import constants, definition, entries, is_constant, methods, parameters, sections

EXPORTS = [(package, name) for package in write_api.packages() for name in package.__all__]
PUBLIC = {name: getattr(home, name) for home, name in EXPORTS if not is_constant(home, name)}
METHODS = {
    definition(method).__qualname__: method
    for item in PUBLIC.values()
    if inspect.isclass(item)
    for method in methods(item).values()
}
EVERYTHING = PUBLIC | METHODS


def test_the_reference_is_what_the_script_writes():
    written = write_api.PAGE.read_text(encoding="utf-8")
    assert written == write_api.render(), "run python scripts/write_api.py"
    assert not re.search(r"0x[0-9a-f]{6}|site-packages|```python", written)


def test_every_constant_is_described_in_its_packages_docstring():
    listed = [(home, name) for home, name in EXPORTS if is_constant(home, name)]
    assert [name for home, name in listed if not constants(home).get(name)] == []


@pytest.mark.parametrize("name", PUBLIC)
def test_there_is_an_example(name):
    assert ">>>" in sections(PUBLIC[name]).get("Examples", "")


@pytest.mark.parametrize(
    "name", [*PUBLIC, *(name for name in METHODS if "Parameters" in sections(METHODS[name]))]
)
def test_the_documented_parameters_are_those_of_the_signature(name):
    def documented(title):
        listed = entries(sections(EVERYTHING[name]).get(title, ""))
        return {word.lstrip("*") for words, _, _ in listed for word in words}

    actual = {parameter.name for parameter in parameters(EVERYTHING[name])}
    # A record, such as Evolution, may list its fields as attributes.
    assert documented("Parameters") | (documented("Attributes") & actual) == actual


@pytest.mark.parametrize(
    "name", [name for name, item in EVERYTHING.items() if "Examples" in sections(item)]
)
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, failures = sections(EVERYTHING[name])["Examples"], []
    example = doctest.DocTestParser().get_doctest(text, {"__name__": "__main__"}, name, None, 0)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    doctest.DocTestRunner(verbose=False, optionflags=flags).run(example, out=failures.append)
    plt.close("all")
    assert not failures, "".join(failures)


def test_inherited_methods_are_described_once_and_hidden_ones_are_left_out():
    @dataclass(eq=False)
    class Parent(BaseEstimator):
        shown: bool = True

        def fit(self, X, y, groups=None):
            """Fit.\n\nReturns\n-------\nself"""

        @available_if(lambda self: self.shown)
        def extra(self):
            """More.\n\nReturns\n-------\nint"""

    @dataclass(eq=False)
    class Child(Parent):
        shown: bool = False

    definition(Parent.fit).__module__ = definition(Parent.extra).__module__ = "evoknn.example"
    headings = {}
    first, second = (
        list(write_api.describe_methods(cls.__name__, cls, headings)) for cls in (Parent, Child)
    )
    assert first[0] == "**Methods:** [`extra`](#parentextra), [`fit`](#parentfit)"
    assert "```text\nParent.fit(X, y, groups=None)\n```" in first
    assert second == ["**Methods:** [`fit`](#parentfit)"]
