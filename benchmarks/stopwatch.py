"""Runs a command, then prints its seconds and peak megabytes."""

import resource
import subprocess
import sys
import time

started = time.perf_counter()
status = subprocess.call(sys.argv[1:])
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(f"\n{time.perf_counter() - started} {peak / 1e6}")
sys.exit(status)
