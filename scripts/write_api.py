"""Write docs/api.md from the public names and their numpydoc docstrings.

python scripts/write_api.py
"""

import inspect
import pkgutil
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from textwrap import dedent, fill
from types import ModuleType
from typing import Any

from sklearn.base import BaseEstimator

import evoknn

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
HEADER = """\
# The API

These are all the public names. This page is generated from their docstrings by
`python scripts/write_api.py`, so `help()` shows the same text."""
LIST_SECTIONS = {"Parameters", "Attributes", "Returns", "Yields", "Raises", "Warns", "See Also"}


def packages() -> list[ModuleType]:
    """`evoknn` and its packages, except the command line."""
    names = [found.name for found in pkgutil.iter_modules(evoknn.__path__) if found.ispkg]
    return [evoknn, *(import_module(f"evoknn.{name}") for name in sorted(names) if name != "cli")]


def sections(item: Any) -> dict[str, str]:
    """The sections of a numpydoc docstring by title. The opening text has the title ""."""
    # A method may inherit its docstring, but a class's parameters are its own.
    text = inspect.cleandoc(item.__doc__ or "") if inspect.isclass(item) else inspect.getdoc(item)
    parts = ["", *re.split(r"^(\w[\w ]*)\n-{3,}\n", text or "", flags=re.MULTILINE)]
    return {title: body.strip("\n") for title, body in zip(parts[::2], parts[1::2], strict=True)}


def entries(section: str) -> Iterator[tuple[list[str], str, str]]:
    """The names, type and description of each entry of a section such as Parameters."""
    for heading, body in re.findall(r"^(\S.*)((?:\n(?: .*)?$)*)", section, flags=re.MULTILINE):
        names, _, kind = heading.partition(" : ")
        yield names.split(", "), kind, " ".join(body.split())


def constants(package: ModuleType) -> dict[str, str]:
    """Descriptions by name, from the Attributes section of the package's docstring."""
    listed = entries(sections(package).get("Attributes", ""))
    return {name: description for names, _, description in listed for name in names}


def is_constant(package: ModuleType, name: str) -> bool:
    item = getattr(package, name)
    return name in constants(package) or not (inspect.isclass(item) or inspect.isroutine(item))


def definition(method: Any) -> Any:
    """The function behind a method, which is the same for all classes that inherit it."""
    return inspect.unwrap(getattr(method, "__func__", method))


def methods(cls: Any) -> dict[str, Any]:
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


def parameters(item: Any) -> list[inspect.Parameter]:
    try:
        found = inspect.signature(item).parameters.values()
    except ValueError:  # an exception, with the constructor of a built-in type
        return []
    return [parameter for parameter in found if parameter.name != "self"]


class Default:
    """A default value, shown as a user would type it."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __repr__(self) -> str:
        for package in packages():
            for name in package.__all__:
                if getattr(package, name) is self.value:
                    return str(name)
        if hasattr(self.value, "__name__"):
            return str(self.value.__name__)
        if isinstance(self.value, set | frozenset) and self.value:
            return "{" + ", ".join(sorted(map(repr, self.value))) + "}"
        return re.sub(r" at 0x\w+", "", repr(self.value))


def signature(name: str, item: Any) -> str:
    plain = [
        p.replace(
            annotation=p.empty, default=p.empty if p.default is p.empty else Default(p.default)
        )
        for p in parameters(item)
    ]
    text = f"{name}{inspect.Signature(plain)}"
    lines = fill(text, 96, subsequent_indent="    ", break_on_hyphens=False, break_long_words=False)
    return f"```text\n{lines}\n```"


def bullets(section: str) -> str:
    lines = []
    for names, kind, description in entries(section):
        heading = f"`{', '.join(names)}`" + (f" ({kind})" if kind else "")
        lines.append(f"- {heading}: {description}" if description else f"- {heading}")
    return "\n".join(lines)


def describe(name: str, item: Any, level: int) -> Iterator[str]:
    """The Markdown paragraphs for a class, function or method."""
    yield f"{'#' * level} `{name}`"
    if parameters(item) or not inspect.isclass(item):
        yield signature(name, item)
    for title, body in sections(item).items():
        if title == "Methods":
            continue
        if title:
            yield f"**{title}**"
        if title in LIST_SECTIONS:
            yield bullets(body)
            continue
        for paragraph in body.split("\n\n"):
            is_code = paragraph.lstrip().startswith(">>>")
            yield f"```pycon\n{dedent(paragraph)}\n```" if is_code else paragraph


def link(text: str, heading: str) -> str:
    return f"[`{text}`](#{heading.lower().replace('.', '')})"


def describe_methods(name: str, cls: Any, headings: dict[Any, str]) -> Iterator[str]:
    """Links to all of a class's methods, then those that `headings` does not have yet."""
    found = methods(cls)
    new = {key: method for key, method in found.items() if definition(method) not in headings}
    headings.update({definition(method): f"{name}.{key}" for key, method in new.items()})
    if found:
        links = (link(key, headings[definition(method)]) for key, method in found.items())
        yield f"**Methods:** {', '.join(links)}"
    for key, method in new.items():
        yield from describe(f"{name}.{key}", method, 4)


def render() -> str:
    """The text of the page."""
    contents: list[str] = []
    body: list[str] = []
    headings: dict[Any, str] = {}  # where each class, function and method is described
    for package in packages():
        values = [name for name in package.__all__ if is_constant(package, name)]
        items = {name: getattr(package, name) for name in package.__all__ if name not in values}
        new = {name: item for name, item in items.items() if item not in headings}
        if not (new or values):
            continue
        headings.update({item: name for name, item in new.items()})
        names = [link(name, headings[item]) for name, item in items.items()]
        names += [link(name, package.__name__) for name in values]
        contents.append(f"| {link(package.__name__, package.__name__)} | {', '.join(names)} |")
        body += f"## `{package.__name__}`", sections(package)[""]
        lines = (f"- `{name}`: {constants(package).get(name, '')}".rstrip(": ") for name in values)
        body.append("\n".join(lines))
        for name, item in new.items():
            body += describe(name, item, 3)
            if inspect.isclass(item):
                body += describe_methods(name, item, headings)
    table = "\n".join(["| package | names |", "| --- | --- |", *contents])
    return "\n\n".join(filter(None, [HEADER, table, *body])) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8", newline="\n")
