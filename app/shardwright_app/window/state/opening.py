"""Where a document comes from: a job file, a launch script, an example, a model, or nothing."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from shardwright.core.documents import Document, read_text
from shardwright.core.errors import InputError
from shardwright.core.progress import Progress
from shardwright.formats.importers.launch_file import is_launch_file
from shardwright.formats.job.reading import (
    DEFAULT_EXAMPLE,
    read_cluster,
    read_job,
    resolve,
    resolve_model,
)
from shardwright.formats.problems.source import is_problem_file
from shardwright.formats.programs.files import read_compiled
from shardwright.spec import presets
from shardwright.spec.custom_graph import ProgramModel
from shardwright.spec.overrides import with_overrides
from shardwright.spec.paths import is_compiled, is_program
from shardwright.spec.versions import FORMAT
from shardwright_app.window.state.document import JobDocument, Revision, without
from shardwright_app.window.state.edits import STARTING_TRAINING, with_model
from shardwright_app.window.state.forms.fields import field_for
from shardwright_app.window.state.importing import imported

FINE_TUNING_EXAMPLE = "lora-8b"
_STARTER: Document = {
    "format": FORMAT,
    "model": "llama-3.1-8b",
    "cluster": {"device": "h100", "nodes": 1},
    "training": STARTING_TRAINING,
}


@dataclass(frozen=True)
class LoneModel:
    """A config.json, a graph or a hub name, which takes the place of the job's model."""

    value: str


@dataclass(frozen=True)
class CompiledFile:
    """Compiled HLO, which opens beside the job."""

    path: Path
    devices: int
    # The lines of its collectives, as `file:line`.
    sources: tuple[str, ...]


def contents(
    source: str, cluster: Any, progress: Progress
) -> JobDocument | LoneModel | CompiledFile | Path:
    """What a file is; a problem stays a path. For a worker thread: a program takes seconds."""
    progress.report(f"Reading {Path(source).name}")
    if is_compiled(source):
        path = Path(source).expanduser().absolute()
        compiled = read_compiled(path, 1)
        sources = tuple(str(each.source) for each in compiled.collectives if each.source)
        return CompiledFile(path, compiled.devices, sources)
    if is_program(source):  # It brings its own batch and mesh, and keeps only the job's device.
        document = _program(Path(source).expanduser().absolute(), cluster)
        _refuse_if_beyond_forms(document, source)
        return document
    if is_problem_file(source):
        return Path(source)
    return LoneModel(config) if (config := _lone_config(source)) else opened(source)


def lone_model(value: str, folder: Path) -> LoneModel:
    resolve_model(value, folder)
    return LoneModel(value)


def first_document(source: str | None, overrides: Mapping[str, Any]) -> JobDocument:
    document = example(DEFAULT_EXAMPLE) if source is None else read(source)
    document.is_default = source is None
    if overrides:
        document.change(replace(document.now, data=with_overrides(document.now.data, overrides)))
    _refuse_if_beyond_forms(document, source)
    return document


def opened(source: str) -> JobDocument:
    document = read(source)
    _refuse_if_beyond_forms(document, source)
    return document


def untitled(model: Any = _STARTER["model"], origin: Path | None = None) -> JobDocument:
    origin = origin or _nowhere()
    data = with_model(_STARTER, model, origin.parent, None)
    return JobDocument(Revision(data, origin), "Untitled")


def example(name: str) -> JobDocument:
    """Without the file's comments, which would describe the example and not the user's job."""
    data, _ = read_job(presets.folder("examples") / f"{name}.yaml")
    document = JobDocument(Revision(data, _nowhere()), f"{name} (example)")
    document.examples_model = data.get("model")
    return document


def fine_tuning_example(cluster: Document | None) -> JobDocument:
    """What Fit shows while the user has no job of their own."""
    data = example(FINE_TUNING_EXAMPLE).now.data
    revision = Revision(data | {"cluster": cluster or data["cluster"]}, _nowhere())
    document = JobDocument(revision, "Untitled")
    document.is_default = True
    return document


def program_examples() -> dict[str, str]:
    folder = presets.folder("examples")
    return {
        name: title
        for name, title in examples().items()
        if str(read_job(folder / f"{name}.yaml")[0].get("model")) in presets.programs()
    }


def examples() -> dict[str, str]:
    """Each example's name, and its first line as a title."""
    folder = presets.folder("examples")
    return {
        name: read_text(folder / f"{name}.yaml").partition("\n")[0].strip("# .")
        for name in presets.names("examples")
    }


def _lone_config(source: str) -> str | None:
    """The path of a config.json or a graph that reads without fault; None for a job file."""
    if is_launch_file(source):
        return None
    data, path = read_job(source)
    if data.get("model") != str(path.resolve()):
        return None
    return lone_model(str(data["model"]), path.parent).value


def _program(path: Path, cluster: Any) -> JobDocument:
    """On the device of `cluster`: as many as its mesh has, or else one node of at least two."""
    model, given = (
        resolve_model(str(path), path.parent),
        cluster if isinstance(cluster, dict) else {},
    )
    section = {"device": given.get("device") or "h100"}
    if isinstance(model, ProgramModel) and not model.program.trace.mesh:
        with suppress(InputError):  # It is shown on its field.
            node = read_cluster(given | section).devices_per_node
            section["devices_per_node"] = max(node, 2)
    data = {"format": FORMAT, "model": str(path), "cluster": section}
    document = JobDocument(Revision(data, path.with_name("untitled.json")), path.name)
    document.inherited_device = given.get("device")
    return document


def read(source: str) -> JobDocument:
    if is_launch_file(source):
        return imported(Path(source).absolute())
    data, path = read_job(source)
    path = path.absolute()
    if is_program(path):
        return _program(path, None)
    if path.parent == presets.folder("examples"):
        return example(path.stem)
    if "model" in data and data.keys() <= {"format", "model"}:
        return untitled(data["model"], path)
    # Jobs are saved as YAML, which must not replace a JSON file.
    return JobDocument(Revision(data, path), path.name, None if is_json(path) else path)


def is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def _nowhere() -> Path:
    return Path.cwd() / "untitled.json"  # A JSON file is never read for comments.


def _refuse_if_beyond_forms(document: JobDocument, source: str | None) -> None:
    """A fault that a form can mend is shown on its field instead."""
    try:  # A calibration has a field, and an old one takes seconds to fit again.
        resolve(without(document.now.data, "calibration"), document.now.origin.parent)
    except InputError as error:
        if field_for(error.field) is None and document.imported is None:
            raise (error.within(source) if source else error) from None
