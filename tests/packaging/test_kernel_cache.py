"""Kernels compiled at build time serve a user who has neither their source nor a home."""

import os
import subprocess
import sys

import pytest

from installers.project import PACKAGING

# As in a bundle, the function's file does not exist.
RUN = """
import pathlib, sys
from runtime import kernel_cache

class Building(kernel_cache.Locator):
    def get_cache_path(self):
        return str(kernel_cache.SHIPPED / "build")

kernel_cache.SHIPPED = pathlib.Path(sys.argv[1])
kernel_cache.configure(getattr(kernel_cache, sys.argv[2], Building))
import numba
exec(compile("def double(x): return 2 * x", "absent.py", "exec"))
kernel = numba.njit(cache=True)(double)
for value in sys.argv[3:]:
    assert kernel(eval(value)) == 2 * eval(value)
print(len(kernel.stats.cache_misses))
"""
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="moves the cache by XDG_CACHE_HOME")


def compiled(shipped, cache, locator, *values):
    variables = os.environ | {"XDG_CACHE_HOME": str(cache)}
    command = [sys.executable, "-c", RUN, shipped, locator, *values]
    return int(subprocess.check_output(command, cwd=PACKAGING, env=variables))


def test_nothing_is_compiled_twice(tmp_path):
    shipped, cache = tmp_path / "shipped", tmp_path / "cache"
    assert compiled(shipped, cache, "Building", "1") == 1
    as_built = {path: path.read_bytes() for path in shipped.glob("*/*")}
    assert compiled(shipped, cache, "Locator", "1", "0.5") == 1  # The build never saw a float.
    assert compiled(shipped, cache, "Locator", "1", "0.5") == 0
    (tmp_path / "file").touch()
    assert compiled(shipped, tmp_path / "file" / "cache", "Locator", "1") == 0
    assert {path: path.read_bytes() for path in shipped.glob("*/*")} == as_built
