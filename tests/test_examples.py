import re
import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"```python\n(.*?)```", re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def scripts():
    """Each page's examples, and those of the released manual that have changed since."""
    found = {page.name: "\n".join(EXAMPLE.findall(page.read_text())) for page in PAGES}
    for section in (ROOT / "tests/release_1/examples.md").read_text().split("\n## ")[1:]:
        name, script = section.split()[0], "\n".join(EXAMPLE.findall(section))
        if script != found.get(name):
            found[f"{name} of 0.1.0"] = script
    return [pytest.param(script, id=name) for name, script in found.items() if script]


@pytest.mark.parametrize("script", scripts())
def test_the_manuals_examples_run(script, run_script):
    assert "Warning" not in run_script(script).stderr


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.name)
def test_notebooks_run_from_top_to_bottom(path, tmp_path, request):
    notebook = nbformat.read(path, as_version=4)
    if "thyroid" in path.name:  # it would download these
        for file in (request.getfixturevalue("data_folder") / "uci").glob("ann-*.data"):
            shutil.copy(file, tmp_path)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not any("Warning" in output.get("text", "") for output in outputs)
