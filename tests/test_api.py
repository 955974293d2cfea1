"""Every public name is documented, its examples run, and the reference shows it."""

import doctest
import inspect
import pkgutil
import re
import shlex
import subprocess
import sys
from importlib import import_module

import matplotlib.pyplot as plt
import pytest
from sklearn.base import BaseEstimator

import evoknn


def packages():
    """`evoknn` and its packages, except the command line."""
    names = [found.name for found in pkgutil.iter_modules(evoknn.__path__) if found.ispkg]
    return [evoknn, *(import_module(f"evoknn.{name}") for name in sorted(names) if name != "cli")]


def sections(item):
    """The sections of a numpydoc docstring by title. The opening text has the title ""."""
    # A method may inherit its docstring, but a class's parameters are its own.
    text = inspect.cleandoc(item.__doc__ or "") if inspect.isclass(item) else inspect.getdoc(item)
    parts = ["", *re.split(r"^(\w[\w ]*)\n-{3,}\n", text or "", flags=re.MULTILINE)]
    return {title: body.strip("\n") for title, body in zip(parts[::2], parts[1::2], strict=True)}


def entries(section):
    """The names, type and description of each entry of a section such as Parameters."""
    for heading, body in re.findall(r"^(\S.*)((?:\n(?: .*)?$)*)", section, flags=re.MULTILINE):
        names, _, kind = heading.partition(" : ")
        yield names.split(", "), kind, " ".join(body.split())


def constants(package):
    """Descriptions by name, from the Attributes section of the package's docstring."""
    listed = entries(sections(package).get("Attributes", ""))
    return {name: description for names, _, description in listed for name in names}


def is_constant(package, name):
    item = getattr(package, name)
    return name in constants(package) or not (inspect.isclass(item) or inspect.isroutine(item))


def definition(method):
    """The function behind a method, which is the same for all classes that inherit it."""
    return inspect.unwrap(getattr(method, "__func__", method))


def methods(cls):
    """Our own methods of a class that have numpydoc, or that its Methods section names."""
    owner = cls
    if issubclass(cls, BaseEstimator):  # `available_if` hides methods on instances only
        required = [p.name for p in parameters(cls) if p.default is p.empty]
        owner = cls(**dict.fromkeys(required))
    named = [
        re.sub(r"\(.*", "", name)
        for names, _, _ in entries(sections(cls).get("Methods", ""))
        for name in names
    ]
    return {
        name: method
        for name, method in inspect.getmembers(cls, inspect.isroutine)
        if (name == "__call__" or not name.startswith("_"))
        and str(getattr(definition(method), "__module__", "")).startswith("evoknn")
        and (name in named or sections(method).keys() & {"Parameters", "Returns", "Examples"})
        and hasattr(owner, name)
    }


def parameters(item):
    try:
        found = inspect.signature(item).parameters.values()
    except ValueError:  # an exception, with the constructor of a built-in type
        return []
    return [parameter for parameter in found if parameter.name != "self"]


EXPORTS = [(package, name) for package in packages() for name in package.__all__]
PUBLIC = {name: getattr(home, name) for home, name in EXPORTS if not is_constant(home, name)}
METHODS = {
    definition(method).__qualname__: method
    for item in PUBLIC.values()
    if inspect.isclass(item)
    for method in methods(item).values()
}
EVERYTHING = PUBLIC | METHODS


def test_the_manuals_command_builds_a_reference_of_just_what_is_public(root, tmp_path):
    manual = (root / "docs" / "architecture.md").read_text("utf-8").replace("\\\n", "")
    command = shlex.split(re.search(r"^pdoc -.*", manual, re.MULTILINE)[0])
    subprocess.run([sys.executable, "-m", *command, "-o", tmp_path], cwd=root, check=True)
    pages = "".join(page.read_text("utf-8") for page in tmp_path.rglob("*.html"))
    classes = {name: item for name, item in PUBLIC.items() if inspect.isclass(item)}
    expected = {name for _, name in EXPORTS}
    expected |= {f"{name}.{method}" for name, cls in classes.items() for method in methods(cls)}
    assert set(re.findall(r'<(?:section|div) id="([\w.]+)"', pages)) == expected
    assert "DistanceTreeClassifier.predict_proba" in expected  # inherited
    assert "DistanceTreeRegressor.predict_proba" not in expected  # inherited, but hidden
    assert "<strong>population_size</strong>" in pages
    assert not re.search(r"0x[0-9a-f]{6}|site-packages", pages)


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
