"""The functions behind `import shardwright`. Jobs and results are plain data, as in the files and
the commands' JSON, so that no internal class becomes a promise."""

import json
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from shardwright.core.errors import InputError
from shardwright.core.progress import Progress
from shardwright.cost import estimate as estimating
from shardwright.formats import results
from shardwright.formats.advice import advice_json
from shardwright.formats.collectives import collectives_json, compiled_json, difference_json
from shardwright.formats.exporters.export import export_job, for_target
from shardwright.formats.exporters.target import CannotExportError
from shardwright.formats.fit import fit_json, fit_question, presets_json
from shardwright.formats.importers import launch_file
from shardwright.formats.job.compiled import compiled_alone, compiled_beside
from shardwright.formats.job.reading import read_job, resolve
from shardwright.formats.onto.writing import export_onto
from shardwright.formats.problems.reading import parse_problem, read_problem
from shardwright.formats.problems.results import answer_json
from shardwright.formats.sizing import sizing_json
from shardwright.hardware.local.machine import with_local_cluster
from shardwright.planning.collectives.difference import difference_of
from shardwright.planning.collectives.report import collectives_of
from shardwright.planning.fit import fit as fitting
from shardwright.planning.fit.presets import largest_presets
from shardwright.planning.ilp import shard as sharding
from shardwright.planning.improve import improve as improving
from shardwright.planning.improve import suggestions
from shardwright.planning.search import sizing
from shardwright.planning.search.cluster_size import smallest_cluster
from shardwright.planning.search.search import search, with_headroom
from shardwright.planning.select import InvalidPlanError, NothingFitsError, checked_plan, valid_plan
from shardwright.solver import run
from shardwright.spec.job import Job
from shardwright.spec.overrides import with_overrides
from shardwright.spec.paths import found_from, is_compiled, with_absolute_paths

Source: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]
Settings: TypeAlias = Mapping[str, Any] | None
Result: TypeAlias = dict[str, Any]


class Error(Exception):
    """Bad input, or a question that has no answer.

    `field` is the dotted key at fault, if one is. `result` is what the command would still print:
    `check`'s for an invalid plan, `plan`'s where nothing fits. For bad input it is None.
    """

    __module__ = "shardwright"

    def __init__(self, message: str, field: str | None = None, result: Result | None = None):
        super().__init__(message)
        self.field, self.result = field, result


def load(job: Source, set: Settings = None) -> Result:
    """A job as a dict, checked, from a file, an example's name, a model or a dict."""
    with _errors():
        document = _document(job, set)
        resolve(document, Path())
        return with_local_cluster(document)


def check(job: Source, set: Settings = None, *, rank: int | None = None) -> Result:
    """Whether the framework accepts the plan: `valid`, `findings`, `cp`."""
    with _errors():
        _, checked = checked_plan(_job(job, set), _rank(rank), Progress())
        return _plain(results.check_json(checked))


def estimate(job: Source, set: Settings = None, *, rank: int | None = None) -> Result:
    """The plan's time and memory: `step_s`, `mfu`, `verdict`, `stages` and more."""
    with _errors():
        planned = valid_plan(_job(job, set), _rank(rank), Progress())
        return _plain(results.estimate_json(estimating.estimate(*planned)))


def plan(job: Source, set: Settings = None, *, top: int = 10, all: bool = False) -> Result:
    """The fastest `plans` that fit with room, one of each family, and faster `tight` ones.

    With `all`, every plan that does not fail. Where all fail: `closest_miss`, `smallest_cluster`.
    `suggestions` are the settings and sizes that would gain most, or would make it fit.
    """
    with _errors():
        resolved = _job(job, set)
        ranking = with_headroom(search(resolved, _positive("top", top), every=all), Progress())
        suggested = suggestions.for_ranking(resolved, ranking, Progress())
        smallest = smallest_cluster(resolved) if ranking.closest_miss else None
        return _plain(results.ranking_json(ranking, smallest, suggested))


def size(
    job: Source,
    set: Settings = None,
    *,
    devices: str | Sequence[str] | None = None,
    nodes: str | int | Sequence[int] | None = None,
    price: Mapping[str, float] | None = None,
    days: float | None = None,
    budget: float | None = None,
) -> Result:
    """Clusters as `options`, cheapest first among those that meet the limits; and the `excluded`.

    Each argument replaces that key of the job's `size` section.
    """
    with _errors():
        keys = {"devices": devices, "nodes": nodes, "price": price, "days": days, "budget": budget}
        given = {f"size.{key}": value for key, value in keys.items() if value is not None}
        return _plain(sizing_json(sizing.size(_job(job, _settings(set) | given))))


def fit(job: Source | None = None, set: Settings = None) -> Result:
    """For the `methods` full, lora and qlora: `max_seq`, `max_micro_batch` and the keys to `set`.

    Without a device, it takes this machine's. Without a model, it lists the largest `models`.
    """
    with _errors():
        question = fit_question(_document({} if job is None else job, set), Path())
        if not question.has_model:
            return _plain(presets_json(largest_presets(question.job), question.supplied))
        return _plain(fit_json(fitting.fit(question.job), question.supplied))


def improve(
    job: Source,
    set: Settings = None,
    *,
    keep: str | Iterable[str] = (),
    top: int = improving.TOP,
    rank: int | None = None,
) -> Result:
    """Small `changes` that make the plan valid, fit or faster, each with the `set` to apply."""
    with _errors():
        keys = keep.split(",") if isinstance(keep, str) else keep
        advice = improving.improve(_job(job, set), keys, _positive("top", top), _rank(rank))
        return _plain(advice_json(advice))


def shard(
    job: Source, set: Settings = None, *, as_is: bool = False, rank: int | None = None
) -> Result:
    """A strategy for every operator: `status`, `operators`, `edges` and more."""
    with _errors():
        planned = valid_plan(_job(job, set), _rank(rank), Progress())
        sharded = sharding.as_is(*planned) if as_is else sharding.shard(*planned)
        changes = {} if as_is else difference_json(difference_of(planned[0], sharded))
        return _plain(results.sharding_json(sharded) | changes)


def collectives(
    job: Source,
    set: Settings = None,
    *,
    solved: bool = False,
    rank: int | None = None,
    mesh: str | Mapping[str, int] | None = None,
    with_job: Source | None = None,
) -> Result:
    """A step's `collectives`, costliest first, and `diagnoses` of the job's own sharding.

    `job` may be compiled HLO, on a `mesh`; or with its StableHLO or any job, as `with_job`.
    """
    with _errors():
        set = _settings(set) | ({} if mesh is None else {"mesh": mesh})
        if isinstance(job, str | os.PathLike) and is_compiled(path := Path(job).expanduser()):
            if solved or rank is not None:
                raise InputError("compiled HLO has one sharding; leave out solved and rank")
            if with_job is None:
                return _plain(compiled_json(compiled_alone(path, _plain(set))))
            return _plain(compiled_json(compiled_beside(path, _job(with_job, set), Progress())))
        if with_job is not None:
            raise InputError("with_job goes with compiled HLO, whose name ends in .hlo")
        planned = valid_plan(_job(job, set), _rank(rank), Progress())
        sharded = sharding.shard(*planned) if solved else sharding.as_is(*planned)
        return _plain(collectives_json(collectives_of(planned[0], sharded)))


def solve(
    problem: Source,
    *,
    time_limit_s: float = run.DEFAULT_LIMIT_S,
    gap: float | None = None,
    seed: int = 0,
    work_limit: int | None = None,
    frontier: bool = False,
) -> Result:
    """The best `choice` for a problem, given as a file or a dict, with its `objective`."""
    with _errors():
        started_s = time.monotonic()
        if not (time_limit_s >= 0 and 0 <= (gap or 0) <= 1 and seed >= 0):
            raise InputError("time_limit_s and seed must be zero or more, and gap from 0 to 1")
        if isinstance(problem, Mapping):
            loaded = parse_problem(json.dumps(_plain(problem)).encode(), "problem")
        else:
            loaded = read_problem(Path(problem))
        rounds = None if work_limit is None else _positive("work_limit", work_limit)
        options = run.SolveOptions(time_limit_s, gap, seed, rounds, frontier)
        answer = run.SolveRun(loaded, options, started_s).solve(Progress())
        return _plain(answer_json(answer, loaded))


def export(
    job: Source,
    set: Settings = None,
    *,
    to: str | None = None,
    form: str | None = None,
    as_is: bool = False,
    rank: int | None = None,
    force: bool = False,
    onto: str | os.PathLike[str] | None = None,
    env: Mapping[str, str] | None = None,
    args: Sequence[str] = (),
) -> Result:
    """The plan in a target's own words: `text`, `notes`, and the target's own keys.

    A plan that does not fit is refused, unless `force` is true. With `onto`, `text` is that launch
    file with the plan in it, and `diff` what changed; `env` and `args` are a script's own.
    """
    with _errors():
        given = for_target(_job(job, set), to)
        resolved, checked = checked_plan(given, _rank(rank), Progress())
        if onto is not None:
            if form is not None:
                raise InputError("the file under onto has its own form; leave out the form")
            words = {name: str(value) for name, value in (env or {}).items()}
            own = export_onto(
                resolved, checked.plan, Path(onto), to, words, [*map(str, args)], force=force
            )
            return _plain({"target": own.target, "name": checked.plan.name} | own.json())
        if to is None or env or args:
            raise InputError("give `to`, a target; or `onto`, a launch file, with any env and args")
        exported = export_job(resolved, checked.plan, to, form, force=force, solve=not as_is)
        return _plain({"target": to, "name": checked.plan.name} | exported.json())


def import_launch(
    path: str | os.PathLike[str],
    set: Settings = None,
    *,
    env: Mapping[str, str] | None = None,
    args: Sequence[str] = (),
) -> Result:
    """The `job` that a launch script, config or log describes. Nothing is executed."""
    with _errors():
        words = {name: str(value) for name, value in (env or {}).items()}
        settings = found_from(Path(), _plain(set or {}))
        imported = launch_file.import_launch(Path(path), settings, words, [*map(str, args)])
        if imported.missing:
            raise Error(imported.request(), imported.missing[0], _plain(imported.json()))
        return _plain(imported.json())


@contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise Error(str(error), error.field) from None
    except InvalidPlanError as no:
        first = no.checked.findings[0]
        result = _plain(results.check_json(no.checked))
        raise Error(first.message, next(iter(first.fields), None), result) from None
    except NothingFitsError as no:
        raise Error(str(no), result=_plain(results.ranking_json(no.ranking))) from None
    except CannotExportError as no:
        raise Error(str(no), result=_plain(no.json())) from None


def _settings(settings: Settings) -> Result:
    if not isinstance(settings, Mapping | None):
        raise InputError(f"set is {settings!r}, but must be a dict, as in {{'plan.tp': 8}}")
    return _plain(settings or {})


def _document(job: Source, settings: Settings) -> Result:
    settings = _settings(settings)
    if isinstance(job, Mapping):
        document, folder = _plain(job), Path()
    elif isinstance(job, str | os.PathLike):
        document, path = read_job(os.fspath(job))
        folder = path.parent
    else:
        raise InputError(f"job is {job!r}, but must be a path, a name or a dict")
    changed = with_overrides(document, found_from(Path(), settings))
    return with_absolute_paths(changed, folder)


def _job(job: Source, settings: Settings) -> Job:
    return resolve(_document(job, settings), Path())


def _positive(name: str, value: int) -> int:
    if not hasattr(value, "__index__") or value < 1:
        raise InputError(f"{name} is {value!r}, but must be a whole number from 1")
    return int(value)


def _rank(rank: int | None) -> int | None:
    return None if rank is None else _positive("rank", rank)


def _plain(data: Mapping[str, Any]) -> Result:
    """A copy in JSON's types. Notebooks pass NumPy numbers and paths."""

    def convert(value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, range):
            return list(value)
        if hasattr(value, "tolist"):
            return value.tolist()
        raise InputError(f"{value!r} cannot stand in a job; use numbers, text, lists and dicts")

    copy: Result = json.loads(json.dumps(data, default=convert))
    return copy
