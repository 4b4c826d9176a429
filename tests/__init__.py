"""Settings of the interpreter, made before any library is imported. The `omop-plp` command makes much the same."""

import gc
import os

# Two test processes share two cores. A library's thread that spins while it waits takes a core from the other process.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
# The default collector would mostly rescan the objects of the imported libraries.
gc.set_threshold(200_000)
