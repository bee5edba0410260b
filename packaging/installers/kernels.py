"""Compiles the solver's kernels for the bundle, so that no user waits for them."""

from uuid import uuid4

from installers.project import KERNELS
from runtime import kernel_cache

# Named anew by each build, so that a user's cache never serves another build's code.
_FOLDER = KERNELS / uuid4().hex[:12]


class BuildLocator(kernel_cache.Locator):
    def get_cache_path(self) -> str:
        return str(_FOLDER)


def compile_kernels() -> None:
    """Those that the self-test reaches. Any other is compiled at its first use, and kept."""
    kernel_cache.configure(BuildLocator)

    from shardwright_app.selftest.solving import check_compiled

    print(f"  {check_compiled()}")
