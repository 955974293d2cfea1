import ast
import re
from collections import defaultdict
from functools import cache

LEVELS = [
    ["cache", "common", "files", "settings", "values", "version"],
    ["labels", "minimise", "parallel", "expression"],
    ["roc", "fused", "json_values"],
    ["training"],
    ["held_out", "routing"],
    ["model", "views", "repeats", "twins", "evolution"],
    ["distance"],
    ["columns"],
    ["data"],
    ["learning"],
    ["prototypes"],
    ["combiner", "forest", "regions", "fingerprint", "report"],
    ["migration", "explanation"],
    ["estimators"],
    ["comparison", "storage"],
    ["cli"],
]
LEVEL = {name: level for level, names in enumerate(LEVELS) for name in names}
NAMED_TUPLE = {"_replace", "_asdict", "_fields"}


@cache
def sources(root):
    """Each module's package, or its own name if it is in none; its depth; and its syntax nodes."""
    found = []
    for path in root.glob("evoknn/**/*.py"):
        home = path.relative_to(root / "evoknn").with_suffix("").parts
        if not home[0].startswith("__"):
            found.append((home[0], len(home), list(ast.walk(ast.parse(path.read_text("utf-8"))))))
    return found


def imports(root):
    """Each import of ours from another package: who asks, whom, and for which names."""
    for package, depth, nodes in sources(root):
        for node in nodes:
            if isinstance(node, ast.ImportFrom) and node.level == depth:
                names = [alias.name for alias in node.names]
                paths = [node.module.split(".")] if node.module else [[name] for name in names]
                yield from ((package, path[0], [*path, *names]) for path in paths)


def test_imports_point_one_way(root):
    crossings = [(ours, theirs) for ours, theirs, _ in imports(root)]
    assert ("distance", "expression") in crossings
    assert [pair for pair in crossings if LEVEL[pair[0]] <= LEVEL[pair[1]]] == []


def test_no_import_goes_in_a_circle(root):
    """Imports within functions count, and so do those under `TYPE_CHECKING`."""
    from graphlib import TopologicalSorter
    from importlib.util import resolve_name

    paths = {
        ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): path
        for path in root.glob("evoknn/**/*.py")
    }
    needs = defaultdict(set)
    for module, path in paths.items():
        package = ".".join(path.parent.relative_to(root).parts)
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                needs[module] |= {alias.name for alias in node.names} & paths.keys()
            elif isinstance(node, ast.ImportFrom):
                source = resolve_name("." * node.level + (node.module or ""), package)
                # Model files record the version, which stands beside the type hint for `save`.
                names = {f"{source}.{alias.name}" for alias in node.names}
                needs[module] |= {n if n in paths else source for n in names} & paths.keys()
    assert {"evoknn.storage", "evoknn.distance"} <= needs["evoknn"]
    TopologicalSorter(needs).prepare()  # its error lists the modules of a circle


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in NAMED_TUPLE


def test_no_package_reads_anothers_private_names(root):
    assert [name for *_, names in imports(root) for name in names if is_private(name)] == []
    defined, used = defaultdict(set), defaultdict(set)
    for package, _, nodes in sources(root):
        for node in nodes:
            match node:
                case ast.FunctionDef(name) | ast.Name(name, ast.Store()):
                    defined[package].add(name)
                case ast.Attribute(_, name, ast.Store()):
                    defined[package].add(name)
                case ast.Attribute(_, name) | ast.Constant(str(name)) if is_private(name):
                    used[package].add(name)
    assert "_read" in used["estimators"]
    ours = set().union(*defined.values()) - {"_"}  # the rest are other libraries'
    assert [(p, name) for p in used for name in used[p] & ours - defined[p]] == []


def test_the_manuals_links_lead_somewhere(root):
    for page in root / "README.md", *root.glob("docs/*.md"):
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / (name or page.name)
            assert target.exists()
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_a_package_is_imported_when_it_is_first_named(run_script):
    done = run_script("""
        import sys, evoknn
        assert {"report", "evolution"} <= set(dir(evoknn))
        assert not hasattr(evoknn, "nothing") and not hasattr(evoknn, "__main__")
        assert not {"sklearn", "pandas", "matplotlib", "evoknn.report"} & sys.modules.keys()
        found = evoknn.report.to_dot, evoknn.combiner.CombinerSet, evoknn.storage.load
        print(*(each.__name__ for each in found))
    """)
    assert done.stdout.split() == ["to_dot", "CombinerSet", "load"]
