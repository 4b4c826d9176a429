"""What Windows does differently. Elsewhere, its refusal to rename an open file is imitated."""

import ntpath
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

import pytest

import omop_plp as plp
from omop_plp._utils.files import path_from
from omop_plp.study.model_key import ModelKey
from tests.helpers import TABLE, contents, mixed_table

STUDY = TABLE | {"learners": ["naive_bayes"]}
on_windows = pytest.mark.skipif(os.name != "nt", reason="needs Windows")


@contextmanager
def open_elsewhere(file):
    def guarded(move):
        def moved(source, target):
            if file in (source, target):
                raise PermissionError(13, "The file is being used by another process")
            return move(source, target)

        return moved

    with file.open("rb"), pytest.MonkeyPatch.context() as patch:
        if os.name != "nt":
            patch.setattr(Path, "rename", guarded(Path.rename))
            patch.setattr(Path, "replace", guarded(Path.replace))
        yield


def published(folder):
    return {name: hashed for name, hashed in contents(folder).items() if not name.startswith((".store", "run.log"))}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    return plp.run(STUDY, {"aux": mixed_table(0)}, tmp_path_factory.mktemp("first"), report=False)


def test_a_table_that_is_open_in_excel_stops_a_run_before_it_replaces_anything(tmp_path, first):
    out = shutil.copytree(first.folder, tmp_path / "out")
    before, other = published(out), {"aux": mixed_table(1)}
    with open_elsewhere(out / "tuning.csv"), pytest.raises(plp.InputError, match=r"tuning.csv.*Excel, close it"):
        plp.run(STUDY, other, out, report=False)
    assert published(out) == before
    assert not plp.run(STUDY, other, out, report=False).metrics.equals(first.metrics)


def test_risks_that_are_open_in_excel_are_kept(tmp_path, first):
    (model,), out = first.model_files, tmp_path / "risks.csv"
    plp.predict(model, mixed_table(1), out=out)
    before = contents(tmp_path)
    with open_elsewhere(out), pytest.raises(plp.InputError, match=r"risks.csv.*Excel, close it"):
        plp.predict(model, mixed_table(2), out=out)
    assert contents(tmp_path) == before


def test_no_model_file_is_named_like_a_device_or_like_another():
    sites = ("aux", "AUX", "aux_", "con", "nul", "com1", "LPT9", "prn", "a:b", "a?b")
    names = [ModelKey(site, "y", "lasso", "none").file_name(()) for site in sites]
    is_reserved = getattr(ntpath, "isreserved", lambda name: PureWindowsPath(name).is_reserved())
    assert not any(map(is_reserved, names))
    assert len(set(map(str.lower, names))) == len(sites)


def test_a_windows_path_in_double_quotes_is_explained(tmp_path):
    (tmp_path / "site.yaml").write_text(r'location: "C:\Users\me\cdm"')
    with pytest.raises(plp.InputError, match="Windows path without double quotes"):
        plp.extract(TABLE, tmp_path / "site.yaml")


@on_windows
def test_a_file_on_another_drive_is_named_in_full():
    assert path_from(Path("C:/study"), "D:/cohorts/a.json") == "D:/cohorts/a.json"
    assert path_from(Path("C:/study"), r"C:\cohorts\a.json") == "../cohorts/a.json"


SHOW_AND_READ_THE_SCREEN = """
import ctypes, msvcrt, pathlib, sys
from omop_plp._utils.progress import Progress, log, narrating
from omop_plp._utils.terminal import print_table
with narrating():
    progress = Progress("Fits", "ab")
    log.info("Zürich")
    for kind in "ab":
        progress.finished(kind, 1, kind)
print_table(["name"], [["lasso"]])
screen, count = ctypes.create_unicode_buffer(2000), ctypes.c_ulong()
console = ctypes.c_void_p(msvcrt.get_osfhandle(1))
ctypes.windll.kernel32.ReadConsoleOutputCharacterW(console, screen, 1999, 0, ctypes.byref(count))
pathlib.Path(sys.argv[1]).write_text(screen.value, encoding="utf-8")
"""


@on_windows
def test_a_console_shows_progress_and_no_escape_codes(tmp_path):
    command = [sys.executable, "-c", SHOW_AND_READ_THE_SCREEN, tmp_path / "screen.txt"]
    subprocess.run(command, creationflags=subprocess.CREATE_NO_WINDOW, check=True)
    screen = (tmp_path / "screen.txt").read_text(encoding="utf-8")
    assert all(text in screen for text in ("Zürich", "2 of 2 done", "lasso"))
    assert "[" not in screen
