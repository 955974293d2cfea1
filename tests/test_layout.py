import ast
import re
from importlib import import_module

LEVELS = [
    ["common", "files", "labels"],
    ["parallel"],
    ["roc", "folds", "expression", "evolution"],
    ["fused"],
    ["distance", "combiner"],
    ["json_values"],
    ["data"],
    ["forest", "report"],
    ["estimators"],
    ["comparison", "storage"],
    ["cli"],
]
LEVEL = {name: level for level, names in enumerate(LEVELS) for name in names}


def test_imports_point_one_way(root):
    crossings = [
        (path.parent.name, node.module.split(".")[0])
        for path in root.glob("evoknn/*/*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and node.level == 2 and node.module
    ]
    assert ("distance", "expression") in crossings
    assert [pair for pair in crossings if LEVEL[pair[0]] <= LEVEL[pair[1]]] == []


def test_the_manual_lists_every_public_name_and_its_links_lead_somewhere(root):
    listed = set(re.findall(r"`(\w+)`", (root / "docs" / "api.md").read_text()))
    for path in root.glob("evoknn/*/__init__.py"):
        assert set(import_module(f"evoknn.{path.parent.name}").__all__) - listed <= {"main"}
    for page in root / "README.md", *root.glob("docs/*.md"):
        for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (name or page.name)
            assert target.exists()
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
