# PyInstaller's recipe, which build.py runs. What goes in is decided in contents.toml.
import sys

from PyInstaller.utils.hooks import collect_data_files, collect_dynamic_libs, collect_submodules

from installers import contents
from installers.licences import write_licences
from installers.project import ICON, KERNELS, LICENCES, PACKAGING, VERSION

found = Analysis(
    [str(PACKAGING / "runtime" / "entry.py")],
    pathex=[str(PACKAGING)],
    # On Windows, OR-Tools loads its libraries by path.
    binaries=collect_dynamic_libs("ortools"),
    datas=[*collect_data_files("shardwright_resources"), (str(KERNELS), "kernels")],
    hiddenimports=[
        module
        for name in contents.RULES["imported_by_name"]
        for module in collect_submodules(name, contents.is_used)
    ],
    excludes=contents.RULES["unused_modules"],
    hooksconfig={"matplotlib": {"backends": ["Agg", "SVG", "PDF"]}},
)
files = contents.kept([*found.binaries, *found.datas])
write_licences([*files, *found.pure, *found.scripts])
files.append((LICENCES.name, str(LICENCES), "DATA"))
modules = PYZ(found.pure)


def program(name, console):
    icon = {"win32": str(ICON.with_suffix(".ico"))}.get(sys.platform)
    return EXE(
        modules, found.scripts, name=name, console=console, icon=icon, exclude_binaries=True,
        contents_directory="lib", upx=False,
    )


# On Windows a program has a console or has none, so there is one of each.
programs = [program("shardwright", console=sys.platform != "darwin")]
if sys.platform == "win32":
    programs.append(program("shardwright-window", console=False))
folder = COLLECT(*programs, files, name="shardwright", upx=False)
if sys.platform == "darwin":
    BUNDLE(
        folder, name="Shardwright.app", icon=str(ICON.with_suffix(".icns")), version=VERSION,
        bundle_identifier="shardwright.planner", info_plist={"NSHighResolutionCapable": True},
    )
