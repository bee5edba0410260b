"""Where numba keeps compiled kernels when there is no source file to keep them beside.

The bundle ships them compiled. It may be read-only, and numba must be able to add to its cache, so
they are copied to the user's cache at first use. Nothing here imports numba.
"""

import atexit
import os
import platform
import shutil
import tempfile
import zlib
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Self

from platformdirs import user_cache_path

SHIPPED = Path(__file__).parents[1] / "kernels"


def configure(locator: type["Locator"]) -> None:
    """Call before numba is imported."""
    os.environ["NUMBA_CACHE_LOCATOR_CLASSES"] = f"{locator.__module__}.{locator.__name__}"
    # The cache is keyed by processor. This level is the least that NumPy's wheels run on.
    intel = platform.machine().lower() in ("x86_64", "amd64")
    os.environ["NUMBA_CPU_NAME"] = "x86-64-v2" if intel else "generic"
    os.environ["NUMBA_CPU_FEATURES"] = ""


class Locator:
    """numba's interface for placing one function's cache."""

    def __init__(self, function: FunctionType, file: str) -> None:
        self._module = function.__module__
        # numba reads these two when it warns.
        self._py_file, self._lineno = file, function.__code__.co_firstlineno

    @classmethod
    def from_function(cls, function: FunctionType, file: str) -> Self:
        return cls(function, file)

    def get_cache_path(self) -> str:
        return str(writable_copy(SHIPPED))

    def ensure_cache_path(self) -> None:
        Path(self.get_cache_path()).mkdir(parents=True, exist_ok=True)

    def get_source_stamp(self) -> int:
        return 0  # The folder is named after the build, whose source never changes.

    def get_disambiguator(self) -> str:
        return f"{self._lineno}-{zlib.crc32(self._module.encode()):x}"


@cache
def writable_copy(shipped: Path) -> Path:
    (build,) = (folder for folder in shipped.iterdir() if folder.is_dir())
    try:
        return _copied(build, user_cache_path("shardwright") / "kernels")
    except OSError:  # No home to write in: a copy for this run alone.
        folder = tempfile.mkdtemp()
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        return _copied(build, Path(folder))


def _copied(build: Path, parent: Path) -> Path:
    """File by file and each in one move, since another process may be doing the same."""
    target = parent / build.name
    target.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=target).close()  # Raises if numba could not write here.
    for file in build.iterdir():
        if not (target / file.name).exists():
            part = shutil.copyfile(file, target / f"{os.getpid()}.part")
            part.replace(target / file.name)
    return target
