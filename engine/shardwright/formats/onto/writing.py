"""A plan, written onto the user's own launch file.

The file is imported, and both its job and ours are exported. What differs between the two exports
is what has to change. The edited text is then imported again: where it is not yet our job, all the
settings of that key are rewritten, and where that does not help, the file is refused.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from shardwright.core.documents import Document, decoded
from shardwright.core.errors import InputError
from shardwright.core.progress import Progress
from shardwright.cost.estimate import estimate
from shardwright.formats.exporters.config_syntax import comments
from shardwright.formats.exporters.export import export_job
from shardwright.formats.exporters.refusal import cautions, too_large
from shardwright.formats.exporters.target import CannotExportError, Exported
from shardwright.formats.onto import facts
from shardwright.formats.onto.changes import changed_settings, outdated_settings
from shardwright.formats.onto.config.editing import ConfigEditor
from shardwright.formats.onto.editor import Editor, UneditableError
from shardwright.formats.onto.formats import OntoFormat
from shardwright.formats.onto.own_file import OwnFile, Reading
from shardwright.formats.onto.script.editing import ScriptEditor
from shardwright.formats.onto.script.trainer_flags import TrainerFlagEditor
from shardwright.formats.onto.source_file import SourceFile, read_source
from shardwright.formats.output.file_kinds import FileKind, kind_by_sign
from shardwright.formats.output.writing import write_back
from shardwright.parallel.rules import broken_rules
from shardwright.parallel.trainers import as_run_by
from shardwright.planning.edits import edited
from shardwright.planning.improve.nearest import under_framework
from shardwright.planning.select import with_plan
from shardwright.spec.job import Job
from shardwright.spec.overrides import format_value
from shardwright.spec.plan import Plan

# One key's settings may bring another's into effect, as tp does sequence parallelism.
_ROUNDS = 3
_HEADING = re.compile(r'(?m)^# (".*" on \d+ x ".*": .*|  torchrun --nnodes .*)')
_JSON_NOTES = re.compile(r'"_notes": \[(?:\s*"(?:[^"\\\n]|\\.)*",?)*\s*\]')
_REMARK = re.compile(r'(?m)^# shardwright: .*|"shardwright: (?:[^"\\\n]|\\.)*"')


@dataclass(frozen=True)
class Rewritten:
    source: SourceFile
    target: str
    # With the file's own line endings.
    text: str
    diff: str
    notes: tuple[str, ...]

    @property
    def data(self) -> bytes:
        return self.source.encoded(self.text)

    def json(self) -> Document:
        return {"text": self.text, "diff": self.diff, "notes": list(self.notes)}

    def write_back(self) -> Path | None:
        """Replace the user's file. Returns its backup, or None if nothing had to change."""
        return write_back(self.source.path, self.source.data, self.data) if self.diff else None


def export_onto(
    job: Job,
    plan: Plan,
    path: Path,
    target: str | None = None,
    env: Mapping[str, str] | None = None,
    args: Sequence[str] = (),
    *,
    force: bool = False,
    progress: Progress | None = None,
) -> Rewritten:
    """The file with the plan and the job's software in it. Nothing is written or executed.

    `env` and `args` are a script's own. Raises what `export_job` does, and `CannotExportError`
    where the file is another job, or a value that must change is not the file's to change.
    """
    source = read_source(path.expanduser())
    try:
        own = OwnFile(source, with_plan(job, plan), env or {}, args)
        row = own.format
        if target not in (None, row.target):
            raise InputError(
                f"{path} is a {own.kind}, which is no file for {target}; "
                f"leave out the target, or give {row.target}"
            )
        found = own.read(decoded(source.data, source.path))
        waived, progress = _limits_passed(found, row, plan), progress or Progress()
        checked = partial(_exported, row, plan=plan, force=force, waived=waived, progress=progress)
        if job.training.lora and "dropout" not in job.training.lora.model_fields_set:
            job = _with_files_lora(job, found, "dropout")
        exported, editor = checked(job), _editor(own, source)
        ours = under_framework(with_plan(job, plan), row.launcher.framework, row.form)
        found, notes = _rewrite(own, editor, found, ours, plan, exported)
        # Some trainers widen a quantised model's norms by themselves, whatever the file says.
        if (widened := _with_files_lora(job, found, "upcast")) is not job:
            upcast = widened.training.lora and widened.training.lora.upcast
            notes += _export_notes(checked(widened), row)
            notes.append(f"This file runs with training.lora.upcast={format_value(upcast)}.")
    except UneditableError as error:
        raise CannotExportError(f"{path}: {error}") from None
    text = source.with_own_endings(editor.text)
    return Rewritten(source, row.target, text, source.diff(text), tuple(dict.fromkeys(notes)))


def _exported(
    row: OntoFormat, job: Job, plan: Plan, force: bool, waived: set[str], progress: Progress
) -> Exported:
    """The job in the format's settings, if it can be launched so and fits."""
    if not row.dialect:
        return export_job(
            job, plan, row.target, row.form, force=force, waived=waived, progress=progress
        )
    # The target's limits are the Trainer's, but a frozen second model is the user's code's to run.
    alone = edited(job, dict.fromkeys(("method", "reference", "reference_dtype")))
    export_job(alone, plan, row.target, row.form, force=True, waived=waived, progress=progress)
    own = edited(with_plan(job, plan), {"framework": row.launcher.framework})
    found = estimate(own, plan)
    if found.verdict == "fails" and not force:
        raise too_large(job, own, found, progress)
    written = row.written(own, plan)
    return replace(written, notes=(*cautions(found), *written.notes))


def _with_files_lora(job: Job, found: Reading, key: str) -> Job:
    """The job with the file's value for one key of `training.lora`."""
    ours, theirs = job.training.lora, found.job and found.job.training.lora
    if not ours or not theirs or getattr(ours, key) == getattr(theirs, key):
        return job
    return edited(job, {"lora": ours.model_copy(update={key: getattr(theirs, key)})})


def _editor(own: OwnFile, source: SourceFile) -> Editor:
    if own.format.syntax == "bash":
        return ScriptEditor(source.text, own.format, own.launch_in)
    if own.format.syntax == "flags":
        return TrainerFlagEditor(
            source.text, own.format, own.launch_in, own.named_configs, own.job.cluster.devices
        )
    return ConfigEditor(source.text, own.format, own.args, own.named_configs.config)


def _rewrite(
    own: OwnFile, editor: Editor, found: Reading, job: Job, plan: Plan, exported: Exported
) -> tuple[Reading, list[str]]:
    """Edit the file that was `found`. Returns what it then is, and the notes."""
    row = own.format
    if not found.job or not found.plan:
        raise _untold(found, row, editor)
    if not isinstance(found.job.training.optimizer, str):
        place = editor.place_of(row.names_of(["training.optimizer"]))
        raise UneditableError(f"{place}: no export has this optimizer's state; change it by hand")
    # With our model on both sides, the exports differ in the plan and the software alone.
    theirs = replace(under_framework(found.job, row.launcher.framework, row.form), model=job.model)
    earlier = row.written(theirs, found.plan)
    before, after = editor.settings_of(earlier), editor.settings_of(exported)
    _check_identity(job, found.job, row, editor)
    wanted = facts.decided(as_run_by(job, plan, row.form), plan, row.software)
    # A file for an earlier release may lack what its trainer now always does.
    as_given = facts.decided(job, plan, row.software)
    constants = facts.other_constants(job.model, found.job.model)

    editor.resize(theirs.cluster.nodes, job.cluster.nodes, after.keys())
    changes = changed_settings(before, after, row)
    editor.change(changes)
    editor.notes += (note for name, note in row.notes.items() if name in changes)
    _remove_outdated(editor, outdated_settings((theirs, found.plan), (job, plan), row))
    if kind_by_sign(own.source.data) is FileKind.EXPORT:
        editor.text = _with_remark(editor.text, earlier, exported, row)
        editor.text = _with_heading(editor.text, earlier, exported)
        editor.text = _with_notes(editor.text, earlier, exported)
    for rounds_left in reversed(range(_ROUNDS)):
        written = own.source.encoded(editor.text)
        found = own.read(decoded(written, own.source.path))
        got = facts.decided(found.job, found.plan, row.software) if found.job and found.plan else {}
        wrong = facts.differing(wanted, got) if got else list(found.imported.missing)
        wrong = [key for key in wrong if not got or got[key] != as_given[key]]
        if not wrong:
            break
        if not rounds_left and not got:
            raise _untold(found, row, editor)
        if not rounds_left:
            raise _mismatch(wrong[0], got, wanted, row, editor)
        names = (name for name in row.names_of(wrong) if name not in row.kept.split())
        editor.change({name: after.get(name) for name in names})
    assert found.job is not None
    _check_identity(job, found.job, row, editor)
    return found, [*_export_notes(exported, row), *editor.notes, *own.notes(found, constants)]


def _limits_passed(found: Reading, row: OntoFormat, plan: Plan) -> set[str]:
    """The limits of our export that the file is past already, and that no edit touches."""
    if not found.job or not found.plan:
        return set()
    theirs = under_framework(found.job, row.launcher.framework, row.form)
    # A model that we have no flags for may state its stages in a way of its own.
    same_stages = found.plan.stage_layers == plan.stage_layers
    return {
        rule.listing
        for rule in broken_rules(as_run_by(theirs, found.plan, row.form), found.plan)
        if rule.name == "export.software" or (rule.listing == "export.flags" and same_stages)
    }


def _remove_outdated(editor: Editor, names: Sequence[str]) -> None:
    for name in names:
        text = editor.text
        editor.change({name: None})
        if editor.text != text:
            editor.notes.append(f"{name} goes, since the new plan does not run with it.")


def _with_remark(text: str, earlier: Exported, exported: Exported, row: OntoFormat) -> str:
    """An export of ours has a comment with what its format lacks, which must not go stale."""
    old, new = _REMARK.search(earlier.text), _REMARK.search(exported.text)
    # What is left to the code was read from the job, so there the two cannot show a change.
    if not old or not new or (old[0] == new[0] and not row.in_code):
        return text
    return _REMARK.sub(lambda _: new[0], text, count=1)


def _with_heading(text: str, earlier: Exported, exported: Exported) -> str:
    """Its title, and any command above that, name the cluster and the plan."""
    for old, new in zip(*(_HEADING.findall(e.text) for e in (earlier, exported)), strict=False):
        text = text.replace(old, new)
    return text


def _with_notes(text: str, earlier: Exported, exported: Exported) -> str:
    """Such a file also says how it is started."""
    if in_json := _JSON_NOTES.search(exported.text):
        return _JSON_NOTES.sub(lambda _: in_json[0], text, count=1)
    lead = ("Start it", "It needs", "The trainer", "ZeRO", "Grouped", "Give ", "Your code must")
    old, new = (
        comments(n for n in each.notes if n.startswith(lead)) for each in (earlier, exported)
    )
    return text.replace(old, new, 1) if old else text


def _export_notes(exported: Exported, row: OntoFormat) -> list[str]:
    """Without those about what a new file would lack, since this one keeps it."""
    about_new_files = (
        "These were imported",
        "Merge it into",
        "The data is",
        "Replace ",
        "Grouped GEMM",
        "Give it --train-iters",
        "Set its training.steps",
    )
    left_out = (*about_new_files, *(["Start it"] if row.syntax == "flags" else []))
    return [note for note in exported.notes if not note.startswith(left_out)]


def _check_identity(job: Job, theirs: Job, row: OntoFormat, editor: Editor) -> None:
    wanted, got = facts.identity(job), facts.identity(theirs)
    if keys := facts.differing(wanted, got):
        key, more = keys[0], f" So do {', '.join(keys[1:])}." if keys[1:] else ""
        place = editor.place_of(row.names_of([key]) or row.names_of([key.partition(".")[0]]))
        raise UneditableError(
            f"{place or 'the file'} is not this job's: {key} differs, being "
            f"{format_value(got[key])} there and {format_value(wanted[key])} in the job.{more} "
            "No plan decides that; import this file to start the job, or correct one of them"
        )


def _untold(found: Reading, row: OntoFormat, editor: Editor) -> UneditableError:
    key, why = next(iter(found.imported.asked.items()))
    place = editor.place_of(row.names_of([key]))
    return UneditableError(
        f"{place or 'the file'} does not tell {key}{why and f' ({why})'}, so the result could not "
        "be checked; state it in the file, or give the script its variables and arguments"
    )


def _mismatch(
    key: str, got: Document, wanted: Document, row: OntoFormat, editor: Editor
) -> UneditableError:
    return UneditableError(
        f"{editor.place_of(row.names_of([key])) or 'the file'} would still give {key} "
        f"{format_value(got[key])}, where the job has {format_value(wanted[key])}; "
        "change that by hand, or export a new file"
    )
