import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from evoknn import DistanceTreeClassifier
from evoknn.report import plot_history

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"```python\n(.*?)```", re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_the_manuals_examples_run(page, run_script):
    done = run_script("\n".join(EXAMPLE.findall(page.read_text())))
    assert "Warning" not in done.stderr


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.name)
def test_notebooks_run_from_top_to_bottom(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not any("Warning" in output.get("text", "") for output in outputs)


def test_the_history_plot_shows_the_logbook(wine):
    history = DistanceTreeClassifier(generations=3, random_state=0).fit(*wine).history_
    best, mean = plot_history(history).lines
    assert (list(best.get_ydata()), list(mean.get_ydata())) == history.select("max", "avg")
