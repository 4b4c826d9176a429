"""Tables and progress, on a terminal and off one."""

import os
import re
import subprocess
import sys

import pytest

from omop_plp._utils.progress import Progress, log, narrating
from omop_plp._utils.terminal import print_table

MARKUP = "[bold]x[/red] :smile:"
needs_a_terminal = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")


def on_a_terminal(script):
    """Return what a Python script writes to a terminal of 60 columns, without colours."""
    screen, terminal = os.openpty()
    variables = os.environ | {"TERM": "xterm", "COLUMNS": "60", "PYTHONUTF8": "1"}
    subprocess.run([sys.executable, "-c", script], stdout=terminal, stderr=terminal, env=variables, check=True)
    written = os.read(screen, 10_000).decode()
    os.close(screen)
    os.close(terminal)
    return re.sub(r"\x1b\[[\d;]*m", "", written)


def test_off_a_terminal_each_row_is_one_plain_line(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "dumb")
    monkeypatch.setenv("COLUMNS", "20")
    print_table(["[name]", "note"], [[MARKUP, "word " * 60], ["two\nlines\x1b[2J", ""]])
    assert capsys.readouterr().out.splitlines() == [
        "[name]                 note",
        f"{MARKUP}  {' '.join(['word'] * 60)}",
        "two lines [2J",
    ]


@needs_a_terminal
def test_on_a_terminal_a_table_fits_the_window_and_loses_nothing():
    script = "from omop_plp._utils.terminal import print_table\n"
    lines = on_a_terminal(f"{script}print_table(['name', 'note'], [[{MARKUP!r}, '7' * 90]])").splitlines()
    assert max(map(len, lines)) <= 60
    assert MARKUP in lines[2]
    assert "".join(lines).count("7") == 90


def test_off_a_terminal_progress_is_plain_lines_like_the_log(capsys, tmp_path):
    with narrating() as narrator:
        narrator.also_write_to(tmp_path / "run.log")
        Progress("Fits", ["lasso"]).finished("lasso", 1.0, MARKUP)
        log.debug("A traceback")
    expected = ["Fits: 0 of 1 done", f"Fits: 1 of 1 done ({MARKUP})"]
    assert capsys.readouterr().err.splitlines() == expected
    logged = (tmp_path / "run.log").read_text().splitlines()
    assert [line.split(" ", 2)[2] for line in logged] == [*expected, "A traceback"]


@needs_a_terminal
def test_on_a_terminal_one_bar_is_redrawn_and_is_closed_if_the_work_stops():
    written = on_a_terminal(f"""
from omop_plp._utils.progress import Progress, log, narrating
with narrating():
    Progress("Extractions", "a").finished("a", 1.0, "site")
    fits = Progress("Fits", "abc")
    log.warning({MARKUP!r})
    fits.finished("a", 1.0, "lasso")
print("Stopped")
""")
    # What stays on the screen of each line is what was written after the line was last erased.
    lines = [line.split("\x1b[2K")[-1] for line in written.split("\r\n")]
    assert lines[0].endswith("Extractions: 1 of 1 done")
    assert lines[1] == MARKUP
    assert "Fits: 1 of 3 done, about" in lines[2]
    assert lines[3].endswith("Stopped")


def test_help_does_not_import_rich():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "omop_plp", "--help"], capture_output=True)
    assert b"omop_plp.cli" in done.stderr
    assert not re.search(rb"\|\s+rich\b", done.stderr)
