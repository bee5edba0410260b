"""Time from starting a command to its window's first pixels on an X server.

python packaging/first_paint.py .venv/bin/shardwright /usr/bin/shardwright
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

from checks.x_server import Screen, x_server

MOST_RATIO = 1.5
_ROUNDS = 9
_POLL_S, _LIMIT_S = 0.002, 60.0


def compare(source: Path, installed: Path, screen: Screen) -> tuple[float, str]:
    """The ratio of the medians, and a sentence. They take turns, so that other load hits both."""
    with tempfile.TemporaryDirectory() as home:
        rounds = [
            [_first_paint_s(program, screen, home) for program in (source, installed)]
            for _ in range(1 + _ROUNDS)
        ]
    # The first round writes bytecode and fills the disk's cache.
    source_s, installed_s = map(median, zip(*rounds[1:], strict=True))
    ratio = installed_s / source_s
    return ratio, (
        f"first paint in {installed_s:.3f} s, against {source_s:.3f} s from source: "
        f"{ratio:.2f} times (at most {MOST_RATIO})"
    )


def _first_paint_s(program: Path, screen: Screen, home: str) -> float:
    _wait(lambda: not screen.is_painted(), "the screen did not clear")
    variables = {"DISPLAY": screen.display, "HOME": home, "LANG": "C.UTF-8"}
    started_s = time.perf_counter()
    with subprocess.Popen([program], env=variables) as window:
        try:
            _wait(lambda: screen.is_painted() or window.poll() is not None, f"{program} hangs")
            if window.poll() is not None:
                sys.exit(f"error: {program} ended without a window")
            return time.perf_counter() - started_s
        finally:
            window.kill()


def _wait(condition: Callable[[], bool], otherwise: str) -> None:
    deadline_s = time.monotonic() + _LIMIT_S
    while not condition():
        if time.monotonic() > deadline_s:
            sys.exit(f"error: {otherwise}")
        time.sleep(_POLL_S)


def main(words: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="the command that pip installed")
    parser.add_argument("installed", type=Path, help="the command that an installer did")
    arguments = parser.parse_args(words)
    with x_server() as screen:
        ratio, sentence = compare(arguments.source.resolve(), arguments.installed.resolve(), screen)
    print(sentence)
    return int(ratio > MOST_RATIO)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
