"""Clusters often limit a process's virtual memory."""

import subprocess
import sys

import pytest

import omop_plp as plp
from tests.helpers import TABLE, mixed_table

PROGRAM = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))
import omop_plp as plp
plp.write_report("results", "report")
plot = plp.plot("results", "roc")
plot.save("roc.html")
try:
    plot.save("roc.svg")
except plp.InputError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_report_is_written_and_a_picture_is_drawn_or_refused(tmp_path):
    plp.run(TABLE | {"learners": "naive_bayes"}, {"a": mixed_table(0)}, tmp_path / "results", report=False, quiet=True)
    done = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    for page in ("report/report.html", "roc.html"):
        assert "window.vegaEmbed=" in (tmp_path / page).read_text(encoding="utf-8")
    assert (tmp_path / "roc.svg").exists() or "ulimit -v" in done.stdout
