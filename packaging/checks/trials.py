"""What the Linux build must pass."""

import json
import shutil
import sys
from pathlib import Path

import first_paint as paint
from checks.bare_root import HOMELESS, ORDINARY, BareRoot, User
from checks.x_server import Screen
from installers import linux, windows
from installers.project import ICON, LICENCES, PYTHON, WORK, run

_MOST_DEB_MB = 220
_PICTURE = WORK / "window.png"


def require(holds: object, claim: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {claim}")
    print(f"  ok: {claim}", flush=True)


def size() -> None:
    size_mb = linux.deb_path().stat().st_size / 1e6
    require(size_mb < _MOST_DEB_MB, f"the .deb has {size_mb:.0f} MB (under {_MOST_DEB_MB})")


def windows_script(folder: Path) -> None:
    """Around an empty program, since Windows' own can only be built there."""
    bundle, installer = folder / "bundle", folder / "shardwright-setup.exe"
    bundle.mkdir()
    (bundle / "shardwright.exe").touch()
    icon = ICON.with_suffix(".ico")
    windows.compile_installer(bundle, icon, LICENCES, folder / "setup.nsi", installer)
    require(installer.read_bytes().startswith(b"MZ"), "makensis compiles it without a warning")


def dependencies(root: BareRoot) -> None:
    depends = run("dpkg-deb", "--field", linux.deb_path(), "Depends", capture=True)
    root.run("apt-get", "update", "-qq")
    options = ("-qq", "--no-install-recommends", "-oDpkg::Use-Pty=0")
    root.run(
        "sh", "-c", '"$@" 2>&1', "-", "apt-get", "satisfy", *options, " ".join(depends.split())
    )
    require(not list(root.outside("/usr").glob("*/python*")), "it has no Python")


def deb(root: BareRoot, screen: Screen) -> None:
    shutil.copyfile(linux.deb_path(), root.outside("/tmp/shardwright.deb"))
    root.run("dpkg", "--install", "/tmp/shardwright.deb")
    home = root.outside(linux.HOME)
    libraries = [f"/{path.relative_to(root.folder)}" for path in linux.native_files(home)]
    needs = root.run("ldd", *libraries, variables={"LD_LIBRARY_PATH": f"/{linux.HOME}/lib"})
    missing = {line.split()[0] for line in needs.splitlines() if "not found" in line}
    require(not missing, f"{len(libraries)} libraries find what they need {missing or ''}")

    _self_test(root, "shardwright", ORDINARY, screen)
    _self_test(root, "shardwright", HOMELESS, None)
    root.run("shardwright", "--self-test")  # Root could leave files beside the program.
    variables = {"DISPLAY": screen.display, "SHARDWRIGHT_SCREENSHOT": "/tmp/window.png"}
    root.run("shardwright", user=ORDINARY, variables=variables)
    shutil.copyfile(root.outside("/tmp/window.png"), _PICTURE)
    print(f"  ok: the window on X, as saved in {_PICTURE}")


def first_paint(root: BareRoot, screen: Screen) -> None:
    """Both from the host, so that they meet the same fonts and libraries."""
    installed = root.outside(linux.HOME) / "shardwright"
    ratio, sentence = paint.compare(PYTHON.with_name("shardwright"), installed, screen)
    require(ratio <= paint.MOST_RATIO, sentence)


def removal(root: BareRoot, before: set[str]) -> None:
    root.run("dpkg", "--remove", "shardwright")
    after = root.files()
    # dpkg also removes /opt once it is empty, since no other package owns it.
    changed = sorted((after ^ before) - {"/opt"})
    require(not changed, f"the system's files are as they were {changed or ''}")


def archive(root: BareRoot, screen: Screen) -> None:
    folder = f"{ORDINARY.home}/My Programs/für später"
    root.run("rm", "-r", f"{ORDINARY.home}/.cache")
    root.run("mkdir", "-p", folder, user=ORDINARY)
    shutil.copyfile(linux.ARCHIVE, root.outside("/tmp/archive.tar.gz"))
    root.run("tar", "-xf", "/tmp/archive.tar.gz", "-C", folder, user=ORDINARY)
    _self_test(root, f"{folder}/shardwright/shardwright", ORDINARY, screen)
    root.run(f"{folder}/shardwright/add-to-menu", user=ORDINARY)
    version = root.run(f"{ORDINARY.home}/.local/bin/shardwright", "--version", user=ORDINARY)
    require(version.startswith("shardwright"), "add-to-menu puts the command in ~/.local/bin")


def _self_test(root: BareRoot, program: str, user: User, screen: Screen | None) -> None:
    variables = {"DISPLAY": screen.display} if screen else {}
    result = json.loads(root.run(program, "--self-test", "--json", user=user, variables=variables))
    details = {check["name"]: check["detail"] for check in result["checks"]}
    time_s = sum(check["time_s"] for check in result["checks"])
    require(result["ok"], f"{program} passes its self-test as {user.name}, in {time_s:.1f} s")
    require(("xcb" if screen else "offscreen") in details["window"], details["window"])
    require(details["compiled"].endswith(" 0 new"), details["compiled"])
