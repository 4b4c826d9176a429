"""Sets up .venv and works in it: python3 dev.py demo | install | test [PYTEST ARGUMENTS] | lint | docs"""

import hashlib
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")


def call(*command: object) -> None:
    if status := subprocess.call([str(part) for part in command], cwd=ROOT):
        sys.exit(status)


def install(extras: str = "") -> None:
    done = ENVIRONMENT / f"installed{extras}-{hashlib.sha256((ROOT / 'pyproject.toml').read_bytes()).hexdigest()[:12]}"
    if done.exists():
        return
    print(f"Installing into {ENVIRONMENT}", flush=True)
    call(sys.executable, "-m", "venv", ENVIRONMENT)
    pip = PROGRAMS / "python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"
    if extras:
        # uv installs the many tools of the tests much faster. The demo keeps to pip, which knows a site's own mirror.
        call(*pip, "uv")
        call(PROGRAMS / "uv", "pip", "install", "--quiet", "--python", ENVIRONMENT, "-e", f".{extras}")
    else:
        call(*pip, "-e", ".")
    done.touch()


def install_servers() -> None:
    """The tests use a real PostgreSQL, browsers and Spark. Without one, its tests are skipped, or fail in CI."""
    present = {
        "postgresql": shutil.which("initdb") or any(Path("/usr/lib/postgresql").glob("*/bin/initdb")),
        "chromium": shutil.which("chromium"),
        "firefox-esr": shutil.which("firefox-esr"),
        "default-jre-headless": shutil.which("java"),
    }
    missing = [package for package, found in present.items() if not found]
    if missing and shutil.which("apt-get") and os.geteuid() == 0:
        os.environ["DEBIAN_FRONTEND"] = "noninteractive"
        call("apt-get", "update", "-qq")
        call("apt-get", "install", "-qq", "--yes", "--no-install-recommends", *missing)
    elif missing:
        print(f"To run every test, install: {' '.join(missing)}", flush=True)


def install_for_tests() -> None:
    with ThreadPoolExecutor() as pool:
        servers = pool.submit(install_servers)
        install("[dev]")
        servers.result()


def main(action: str = "", *arguments: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("omop-plp needs Python 3.11 or later.")
    if action == "demo":
        install()
        call(PROGRAMS / "omop-plp", "demo", *arguments)
    elif action == "install":
        install_for_tests()
    elif action == "test":
        install_for_tests()
        call(PROGRAMS / "pytest", "--numprocesses=2", "--dist=loadgroup", "--no-loadscope-reorder", *arguments)
    elif action == "lint":
        install("[dev]")
        for tool, *options in (("ruff", "check"), ("ruff", "format", "--check"), ("mypy",), ("lint-imports",)):
            call(PROGRAMS / tool, *options)
    elif action == "docs":
        install()
        call(PROGRAMS / "python", ROOT / "docs/api_page.py")
    else:
        sys.exit(__doc__)


main(*sys.argv[1:])
