"""A real X server with no monitor, whose pixels can be read while a program draws."""

import mmap
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

_WIDTH_PX, _HEIGHT_PX = 1600, 900
_COLOUR_BYTES = 12


@dataclass(frozen=True)
class Screen:
    display: str
    # An XWD file: a header, a table of colours, and four bytes a pixel.
    pixels: mmap.mmap

    def is_painted(self) -> bool:
        """Whether anything covers the black ground, in the middle."""
        header = struct.unpack_from(">20I", self.pixels)
        header_bytes, row_bytes, colours = header[0], header[12], header[19]
        at = header_bytes + colours * _COLOUR_BYTES + _HEIGHT_PX // 2 * row_bytes + _WIDTH_PX * 2
        return any(self.pixels[at : at + 3])


@contextmanager
def x_server() -> Iterator[Screen]:
    """On a free display. A chroot reaches it too, through its abstract socket."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["Xvfb", "-displayfd", "1", "-br", "-nocursor", "-noreset", "-nolisten", "tcp"]
        command += ["-fbdir", folder, "-screen", "0", f"{_WIDTH_PX}x{_HEIGHT_PX}x24"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
            try:
                if not (server.stdout and (number := server.stdout.readline().strip())):
                    sys.exit("error: Xvfb did not start")
                with (Path(folder) / "Xvfb_screen0").open("rb") as file:
                    pixels = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                yield Screen(f":{number.decode()}", pixels)
            finally:
                server.terminate()
