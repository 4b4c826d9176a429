"""The cache of kernels extends a private class of Numba's. These tests fail if a release of Numba changes it."""

import inspect

from numba.core.caching import FunctionCache

from omop_plp._utils import jit


def test_a_kernel_is_compiled_once_and_then_loaded(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "doubling.py").write_text("def doubled(number):\n    return 2 * number\n")
    first, second = (jit.kernel(__import__("doubling").doubled) for _ in range(2))
    assert (first(2), second(3)) == (4, 6)
    assert [sum(one.stats.cache_hits.values()) for one in (first, second)] == [0, 1]


def test_numbas_own_loading_does_only_what_ours_replaces():
    steps = {"refresh", "_guard_against_spurious_io_errors", "_load_overload"}
    assert set(FunctionCache.load_overload.__code__.co_names) == steps
    assert list(inspect.signature(FunctionCache.load_overload).parameters) == ["self", "sig", "target_context"]
