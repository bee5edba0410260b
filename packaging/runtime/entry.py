"""What the bundled application runs."""

import os
import sys
from pathlib import Path

from runtime import kernel_cache, without_pandas
from shardwright_app.cli.main import run
from shardwright_app.window.launch import keep_font_cache

# A Windows program without a console has no streams.
sys.stdout = sys.stdout or Path(os.devnull).open("w")  # noqa: SIM115
sys.stderr = sys.stderr or sys.stdout
sys.modules["pandas"] = without_pandas
kernel_cache.configure(kernel_cache.Locator)
keep_font_cache()
run()
