"""What goes into the bundle, and whose it is."""

import subprocess
import sys
from importlib.metadata import distribution, version
from pathlib import Path

import numpy
import PySide6
import pytest

from installers import contents, licences
from installers.project import PACKAGING


@pytest.fixture(autouse=True)
def few_wheels(monkeypatch):
    """Listing all the files of a development environment takes seconds."""
    wheels = [distribution("numpy"), distribution("PySide6_Essentials")]
    monkeypatch.setattr(licences, "distributions", lambda: wheels)


def wheel_file(name, kind="BINARY"):
    return (name, f"{sys.prefix}/site-packages/{name}", kind)


def test_unused_libraries_go_with_their_links():
    plugins = "PySide6/Qt/plugins"
    used = [
        *(wheel_file(f"{plugins}/platforms/libq{p}.so") for p in ("xcb", "wayland", "offscreen")),
        wheel_file(f"{plugins}/platforms/libqcocoa.dylib"),
        wheel_file("PySide6/plugins/platforms/qwindows.dll"),
        wheel_file("PySide6/plugins/imageformats/qsvg.dll"),
        wheel_file(f"{plugins}/wayland-shell-integration/libxdg-shell.so"),
        wheel_file("PySide6/Qt/lib/libQt6Gui.so.6"),
        ("libQt6Gui.so.6", "PySide6/Qt/lib/libQt6Gui.so.6", "SYMLINK"),
    ]
    unused = [
        wheel_file(f"{plugins}/platforms/libqvnc.so"),
        wheel_file(f"{plugins}/generic/libinput.so"),
        ("libinput.so", f"{plugins}/generic/libinput.so", "SYMLINK"),
    ]
    assert contents.kept([*used, *unused]) == used


@pytest.mark.skipif(sys.platform != "linux", reason="the rule is Linux's")
def test_only_listed_system_libraries_are_copied():
    names = ("libstdc++.so.6", "libxcb-cursor.so.0", "libpython3.11.so.1.0")
    kept = contents.kept((name, f"/lib/{name}", "BINARY") for name in names)
    assert [name for name, _, _ in kept] == list(names[1:])


def test_each_owner_is_found_and_qt_comes_with_the_lgpl():
    library = next(Path(PySide6.__file__).parent.glob("*pyside6.abi3*"))
    owners = licences.libraries_by_owner(
        [
            ("numpy", numpy.__file__, "PYMODULE"),
            ("subprocess", subprocess.__file__, "PYMODULE"),
            (f"PySide6/{library.name}", str(library), "BINARY"),
            ("entry", str(PACKAGING / "runtime" / "entry.py"), "PYSOURCE"),
        ]
    )
    assert {owner.name for owner in owners} == {"numpy", "Python", "PySide6_Essentials"}
    text = licences.licences_text(owners)
    for words in (
        f"Native libraries: {library.name}",
        f"PySide6 {version('PySide6_Essentials')}",
        "GNU LESSER GENERAL PUBLIC LICENSE",
        "NumPy Developers",
        "PYTHON SOFTWARE FOUNDATION LICENSE",
    ):
        assert words in text


def test_a_stray_file_or_a_missing_licence_stops_the_build(tmp_path):
    with pytest.raises(SystemExit, match="no known package"):
        licences.libraries_by_owner([("stray", str(tmp_path / "stray.py"), "PYMODULE")])
    with pytest.raises(SystemExit, match="bare has no licence"):
        licences.licences_text({licences.Owner("bare", "1", ()): []})
