import re
import shutil
import warnings
from functools import partial
from pathlib import Path

import nbformat
import pytest
from deap import creator
from distributed import LocalCluster
from jupyter_client import AsyncKernelManager
from jupyter_core.utils import run_sync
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
def test_the_manuals_examples_run(script, tmp_path, monkeypatch, capfd):
    """They run in this process, since a new one would spend seconds on its imports."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    in_threads = partial(LocalCluster, processes=False, protocol="tcp")  # see test_cluster.py
    monkeypatch.setattr("distributed.LocalCluster", in_threads)
    classes = set(vars(creator))
    with warnings.catch_warnings(record=True, action="always") as caught:
        for hidden in DeprecationWarning, PendingDeprecationWarning, ResourceWarning:
            warnings.filterwarnings(
                "ignore", category=hidden, module="(?!__main__)"
            )  # as in Python
        exec(compile(script, "example", "exec"), {"__name__": "__main__"})
    for name in set(vars(creator)) - classes:  # DEAP warns if another example makes them again
        delattr(creator, name)
    assert [str(warning.message) for warning in caught] == []
    assert "Warning" not in capfd.readouterr().err  # from workers


@pytest.fixture(scope="module")
def kernel():
    manager = AsyncKernelManager()
    yield manager
    run_sync(manager.shutdown_kernel)(now=True)


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.name)
def test_notebooks_run_from_top_to_bottom(path, kernel, tmp_path, request):
    notebook = nbformat.read(path, as_version=4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(f"%reset -f\n%cd -q {tmp_path}"))
    for cell in notebook.cells:  # the study of bloat takes minutes at its full size
        cell.source = cell.source.replace("seeds=range(30)", "seeds=range(2)")
        cell.source = cell.source.replace('"generations": 25', '"generations": 3')
    if "thyroid" in path.name:  # it would download these
        for file in (request.getfixturevalue("data_folder") / "uci").glob("ann-*.data"):
            shutil.copy(file, tmp_path)
    client = NotebookClient(notebook, km=kernel, timeout=300)
    client.execute()
    client.kc.stop_channels()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not any("Warning" in output.get("text", "") for output in outputs)
