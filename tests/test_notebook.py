"""The tutorial notebook runs in a real kernel."""

import nbformat
from nbclient import NotebookClient

from tests.helpers import DOCS


def test_the_notebook_runs_and_shows_its_plots(tmp_path, monkeypatch):
    notebook = nbformat.read(DOCS / "tutorial.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    monkeypatch.setenv("PYTHONPATH", str(DOCS.parent))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())]
    pictures = [one["image/svg+xml"] for one in shown if "image/svg+xml" in one]
    assert ["Sensitivity" in pictures[0], "Predicted risk" in pictures[1]] == [True, True]
    assert any("LogisticRegression" in one.get("text/html", "") for one in shown)
