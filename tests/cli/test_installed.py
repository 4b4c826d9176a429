"""Installed like any tool, then run with no network and nothing to write to but its output."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import omop_plp as plp
from tests.conftest import unavailable

ROOT = Path(__file__).parents[2]
ISOLATED = ["unshare", "--map-root-user", "--net", "--mount"]
# With nowhere to keep compiled code, each process compiles it all again, so the two commands share one.
BOTH_STUDIES = """
from omop_plp.cli import main
assert main(["demo"]) == 0
assert main("run datta2019 --db a=proteins/site1.csv --out datta --no-report".split()) == 0
"""


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]


def test_the_demo_and_a_bundled_study_run_from_a_fresh_install(tmp_path):
    """The wheel is built from git, as `pip install git+...` builds it, so a file that was not committed is missed."""
    if sys.platform != "linux" or subprocess.run([*ISOLATED, "true"], check=False).returncode:
        unavailable("this machine cannot take away the network and the right to write")
    environment, home, work = (tmp_path / name for name in ("environment", "home", "work"))
    call(sys.executable, "-m", "venv", "--without-pip", environment)
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, f"git+{ROOT.as_uri()}")
    call(sys.executable, "-m", "uv", "pip", "install", "--python", environment, *tmp_path.glob("*.whl"))
    home.mkdir()
    work.mkdir()
    locked = (shlex.join(["mount", "--bind", "-o", "ro", str(folder), str(folder)]) for folder in (environment, home))
    script = [
        *locked,
        f"! touch {shlex.quote(str(home / 'file'))}",
        "omop-plp simulate --table proteins --persons 756 --out proteins",
        shlex.join(["python", "-c", BOTH_STUDIES]),
    ]
    variables = {"HOME": str(home), "PATH": f"{environment / 'bin'}:{os.defpath}:/usr/sbin"}
    variables |= {name: os.environ[name] for name in ("OPENBLAS_NUM_THREADS", "OMP_WAIT_POLICY")}
    call(*ISOLATED, "sh", "-c", " && ".join(script), cwd=work, env=variables)
    assert len(plp.Results(work / "demo").table("models")) == 36
    assert (work / "demo/report.html").stat().st_size > 500_000
    assert len(plp.Results(work / "datta").table("models")) == 5
