"""A Debian root with apt and nothing more, and running commands in it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from installers.project import run


@dataclass(frozen=True)
class User:
    name: str
    home: str


ADMINISTRATOR = User("root", "/root")
ORDINARY = User("planner", "/home/planner")
HOMELESS = User("nobody", "/nonexistent")
# Users' own files, and apt's and dpkg's records.
_CHANGING = ("home", "root", "tmp", "var/cache", "var/lib/apt", "var/lib/dpkg", "var/log")


@dataclass(frozen=True)
class BareRoot:
    folder: Path

    @classmethod
    def make(cls, folder: Path, suite: str) -> Self:
        run("mmdebstrap", "--quiet", "--mode=root", "--variant=apt", suite, folder)
        (folder / "etc/dpkg/dpkg.cfg.d/quick").write_text("force-unsafe-io\n")
        root = cls(folder)
        root.run("useradd", "--create-home", ORDINARY.name)
        return root

    def run(
        self, *command: str, user: User = ADMINISTRATOR, variables: Mapping[str, str] | None = None
    ) -> str:
        """Its output. /proc is mounted for this command alone, so nothing is left to unmount."""
        known = {
            "HOME": user.home,
            "PATH": "/usr/sbin:/usr/bin",
            "LANG": "C.UTF-8",
            "DEBIAN_FRONTEND": "noninteractive",
            **{name: value for name, value in os.environ.items() if name.endswith("_proxy")},
            **(variables or {}),
        }
        return run(
            *("unshare", f"--mount-proc={self.folder / 'proc'}"),
            *("chroot", f"--userspec={user.name}:", self.folder),
            *("env", "--ignore-environment", *(f"{name}={value}" for name, value in known.items())),
            *command,
            capture=True,
        )

    def outside(self, path: str | Path) -> Path:
        """A path within the root, as the host sees it."""
        return self.folder / str(path).lstrip("/")

    def files(self) -> set[str]:
        names = (path.relative_to(self.folder) for path in self.folder.rglob("*"))
        return {f"/{name}" for name in names if not any(map(name.is_relative_to, _CHANGING))}
