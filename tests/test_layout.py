import ast

LEVELS = [
    ["_common", "labels"],
    ["roc", "folds", "expression", "evolution"],
    ["fused"],
    ["distance", "combiner", "data"],
    ["forest"],
    ["estimators", "report"],
    ["comparison"],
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
