"""A launcher writes a plan only if it keeps the target's rules; if not, the nearest that does."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from shardwright.core.documents import Document
from shardwright.cost.estimate import estimate
from shardwright.formats.export.remark import pair
from shardwright.formats.export.target import CannotExportError, Exported, Launcher, Limit
from shardwright.planning.check import Checked, Finding, check
from shardwright.planning.choose import with_plan
from shardwright.planning.complete import brief_section
from shardwright.spec.framework import framework_named
from shardwright.spec.graph_model import GraphModel
from shardwright.spec.job import Job
from shardwright.spec.plan import Plan, PlanSection

# Each step removes one obstacle, and may uncover another.
_MAX_STEPS = 16
_DOUBTED = "unverified."


def launched(row: Launcher, given: Job, plan: Plan, form: str) -> Exported:
    if by_hand := next(_by_hand(given), None):
        raise CannotExportError(by_hand.message)
    job = _under(with_plan(given, plan), row.framework)
    checked = check(job, job.plan or PlanSection())
    if obstacles := _obstacles(row, job, checked, form):
        nearest = _nearest(row, job, plan, form)
        lines = [*(limit.message for limit in obstacles), _advice(nearest)]
        raise CannotExportError("\n  ".join(lines), nearest, _flags(row, given, nearest))
    exported = row.write(job, plan, form)
    return replace(exported, notes=(*_notes(given, job, checked), *exported.notes))


def limits_of(row: Launcher, job: Job, plan: Plan, form: str) -> Iterator[Limit]:
    by_hand = list(_by_hand(job))
    return iter(by_hand) if by_hand else row.limits(job, plan, form)


def _by_hand(job: Job) -> Iterator[Limit]:
    if job.mesh or job.sharding.rules or isinstance(job.model, GraphModel):
        yield Limit(
            "it runs its own recipe on a decoder, and this job has its own mesh, rules or graph; "
            "export to jax or dtensor"
        )


def _under(job: Job, name: str) -> Job:
    if job.framework.name == name:
        return job
    framework = framework_named(name)
    constants = framework.constants
    return replace(
        job,
        framework=framework,
        training=job.training.model_copy(update={"framework": name}),
        constants=job.calibration.applied_to(constants) if job.calibration else constants,
    )


def _obstacles(row: Launcher, job: Job, checked: Checked, form: str) -> list[Limit]:
    doubts = {_DOUBTED + name for name in row.doubts}

    def refused(finding: Finding) -> bool:
        return finding.severity == "error" or finding.rule in doubts

    def remedy(finding: Finding) -> Mapping[str, Any]:
        fixes = (fix.changes for fix in finding.fixes if "training.framework" not in fix.changes)
        return next(fixes, {})

    broken = [Limit(f.message, remedy(f)) for f in checked.findings if refused(f)]
    # A target's own limits may take a valid plan for granted.
    return broken or list(row.limits(job, checked.plan, form))


def _nearest(row: Launcher, job: Job, plan: Plan, form: str) -> Document | None:
    section = PlanSection.read(brief_section(job, plan), "plan")
    changes: dict[str, Any] = {}
    for _ in range(_MAX_STEPS):
        checked = check(job, section)
        if not (obstacles := _obstacles(row, job, checked, form)):
            before, after = plan.section(), checked.plan.section()
            # Spelt out, since the job's own section may spell out what a change moves.
            moved = {f"plan.{key}": after[key] for key in after if after[key] != before[key]}
            beyond = {key: value for key, value in changes.items() if not key.startswith("plan.")}
            priced = estimate(job, checked.plan)
            return {
                "set": moved | beyond,
                "name": checked.plan.name,
                "plan": after,
                "step_s": priced.step_s,
                "verdict": priced.verdict,
            }
        if not (remedy := next((limit.remedy for limit in obstacles if limit.remedy), None)):
            break
        job, section = _changed(job, section, remedy)
        changes |= remedy
    return None


def _changed(job: Job, section: PlanSection, changes: Mapping[str, Any]) -> tuple[Job, PlanSection]:
    job = replace(job, plan=section)
    for name in {key.partition(".")[0] for key in changes}:
        old = getattr(job, name)
        values = old.model_dump(exclude_unset=True)
        for key, value in changes.items():
            if key.startswith(f"{name}."):
                values[key.partition(".")[2]] = value
        kept = {key: value for key, value in values.items() if value is not None}
        job = replace(job, **{name: type(old).read(kept, name)})
    return job, job.plan or section


def _advice(nearest: Document | None) -> str:
    if nearest is None:
        return "No nearby plan avoids this."
    return (
        f"The nearest plan that it can express is {nearest['name']} "
        f"({nearest['step_s']:.3g} s a step, {nearest['verdict']})."
    )


def _flags(row: Launcher, given: Job, nearest: Document | None) -> str:
    flags = ""
    if nearest:
        sets = " ".join(f"--set {shlex.quote(pair(*item))}" for item in nearest["set"].items())
        flags = f" Change this plan by: {sets}"
    if given.framework.name != row.framework:
        flags += f"\n  To search under its own rules: --set training.framework={row.framework}"
    return flags


def _notes(given: Job, job: Job, checked: Checked) -> Iterator[str]:
    if given.framework.name != job.framework.name:
        priced = estimate(job, checked.plan)
        yield (
            f"The job is for {given.framework.name}. Under {job.framework.name} and its defaults, "
            f"this plan takes {priced.step_s:.3g} s a step, and its verdict is {priced.verdict}."
        )
    yield from (f"{f.message}." for f in checked.findings if f.rule.startswith(_DOUBTED))
    if job.sharding.pins:
        yield "The job's pins are not written: the framework runs its own recipe."
    if job.unmodelled:
        yield f"These were imported, but are not priced or written: {', '.join(job.unmodelled)}."
