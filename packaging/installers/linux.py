"""A .deb and a portable archive, from one bundle."""

import os
import platform
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from installers.project import BUNDLE, DIST, ICON, LICENCES, VERSION, WORK, filled, run, size_kib

TOOLS = ("dpkg-deb", "objdump", "tar")
ARCHIVE = DIST / f"shardwright-{VERSION}-linux-{platform.machine()}.tar.gz"
HOME = Path("opt/shardwright")


def deb_path() -> Path:
    return DIST / f"shardwright_{VERSION}_{_architecture()}.deb"


def pack() -> list[Path]:
    tree = WORK / "deb"
    lay_out_deb(BUNDLE, tree)
    shutil.copy(LICENCES, BUNDLE)
    shutil.copy(ICON, BUNDLE)
    (BUNDLE / "shardwright.desktop").write_text(filled("shardwright.desktop"), encoding="utf-8")
    (BUNDLE / "add-to-menu").write_text(filled("add-to-menu.sh"), encoding="utf-8")
    (BUNDLE / "add-to-menu").chmod(0o755)
    run("chmod", "-R", "u+w,go=u-w", tree, BUNDLE)  # Whatever the builder's umask.
    deb = ("dpkg-deb", "--root-owner-group", "-Zzstd", "-z9", "--build", tree, deb_path())
    owner = ("--owner=0", "--group=0", "--numeric-owner")
    archive = ("tar", *owner, "-C", WORK, "-czf", ARCHIVE, BUNDLE.name)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda command: run(*command, capture=True), (deb, archive)))
    return [deb_path(), ARCHIVE]


def lay_out_deb(bundle: Path, tree: Path) -> None:
    shutil.copytree(bundle, tree / HOME, symlinks=True, copy_function=os.link)
    share = tree / "usr/share"
    for target, content in {
        share / "applications/shardwright.desktop": filled("shardwright.desktop").encode(),
        share / "icons/hicolor/scalable/apps/shardwright.svg": ICON.read_bytes(),
        share / "icons/hicolor/256x256/apps/shardwright.png": ICON.with_suffix(".png").read_bytes(),
        share / "doc/shardwright/copyright": LICENCES.read_bytes(),
        tree / "DEBIAN/control": _control(bundle).encode(),
    }.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content)
    (tree / "usr/bin").mkdir()
    (tree / "usr/bin/shardwright").symlink_to("/" / HOME / "shardwright")


def native_files(folder: Path) -> list[Path]:
    files = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return [path for path in files if ".so" in path.suffixes or path == folder / "shardwright"]


def _control(bundle: Path) -> str:
    headers = run("objdump", "--private-headers", *native_files(bundle), capture=True)
    glibc_minor = max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers)))
    return filled(
        "control",
        version=VERSION,
        architecture=_architecture(),
        size_kib=size_kib(bundle),
        glibc=f"2.{glibc_minor}",
    )


def _architecture() -> str:
    return run("dpkg", "--print-architecture", capture=True).strip()
