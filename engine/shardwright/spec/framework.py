"""A framework's profile: what it offers, its rules, its default software and its constants."""

from functools import cache
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator

from shardwright.core.errors import InputError
from shardwright.spec import constants, presets
from shardwright.spec.constants import Constants
from shardwright.spec.fields import Listed, Section
from shardwright.spec.plan import (
    CpAlgo,
    Dimension,
    KeptTensors,
    Recompute,
    RecomputeModule,
    RecomputeModules,
    Schedule,
    Zero,
)
from shardwright.spec.software import Offers, Traits


def _pairs(mapping: dict[str, str]) -> tuple[tuple[str, str], ...]:
    """A profile is a key of caches, and so holds no dict."""
    return tuple(mapping.items())


class ExportForm(Section):
    """What one form of a framework's export cannot write."""

    # Absent where all forms have the same rules.
    form: str | None = None
    # Where the form is another tool's file, that tool.
    title: str | None = None
    optimizers: tuple[str, ...] = ()
    # Export rules, and unverified findings that it has no words for.
    rules: tuple[str, ...] = ()
    # The models' families to which it applies Liger's kernels.
    liger: Annotated[tuple[str, ...], Listed] = ()


class FittedConstants(Section):
    """The constants of memory that are fitted to a framework's published runs."""

    allocator: constants.AllocatorConstants = constants.AllocatorConstants()
    error_range: constants.ErrorRange = constants.ErrorRange()


class Framework(Section):
    name: str
    # The release that the rules were checked against, and whether by running or by reading it.
    checked: str
    order: tuple[Dimension, ...]
    other_orders: tuple[tuple[Dimension, ...], ...] = ()
    rules: tuple[str, ...] = ()
    # Rules that may or may not hold: `check` warns, and the default search keeps to them.
    unverified: tuple[str, ...] = ()
    # `check` and the search keep to the first, the default form.
    exports: tuple[ExportForm, ...] = ()
    # Exports to one of the many programs that are built on it. Only the export keeps to these.
    other_exports: tuple[ExportForm, ...] = ()

    dimensions: tuple[Literal["tp", "pp", "cp", "ep", "etp", "sp", "op"], ...]
    zero: tuple[Zero, ...]
    cp_algos: tuple[CpAlgo, ...] = ()
    schedules: tuple[Schedule, ...] = ("1f1b",)
    recompute: tuple[Recompute, ...] = ("none", "selective", "full")
    # What selective recompute can be told: these modules, or any tensors to keep.
    recompute_modules: tuple[RecomputeModule, ...] = ("core_attn",)
    recompute_keep: bool = False
    # What the search tries beside the default, less the modules that a model lacks.
    searched_modules: tuple[RecomputeModules, ...] = ()
    searched_keep: tuple[KeptTensors, ...] = ()
    features: tuple[Literal["fp8", "lora", "offload"], ...] = ()

    # The sequence is cut in 2 × cp pieces for Ulysses too, and not only for a ring.
    ulysses_halves: bool = False
    # It compiles any sharding that it is given, and not only its own recipe.
    runs_any_sharding: bool = False
    # XLA can compile its programs, for a device that runs nothing else.
    runs_on_xla: bool = False
    etp_follows_tp: bool = False
    # Whether layers that divide evenly are split evenly, or by cost with the head counted.
    even_stages: bool = True
    # It has no setting for the split, and gives each stage layers until it passes its share.
    fills_stages: bool = False
    # Its stages are known to take unequal numbers of layers.
    splits_unevenly: bool = True
    # Its interleaved schedule runs the micro-batches in rounds of equal size.
    equal_rounds: bool = False
    # The flag or key that gives each chunk its layers.
    layout_setting: str | None = None
    # Whether recompute can stop at some layers: at one count for all chunks, or a count for each.
    partial_recompute: Literal["no", "uniform", "per_chunk"] = "no"
    # Under zero 3 with a pipeline, weights stay gathered for the whole step.
    pipeline_keeps_weights: bool = False
    # Where zero 2 and 3 are an engine apart from its usual one, that engine.
    fsdp_name: str | None = None

    software: Traits
    offers: Offers = Offers()
    # Flags and values that an export spells out, and that a script means by leaving them out.
    implied_flags: tuple[str, ...] = ()
    # By kind of suggestion, what it takes beyond the framework's standard install.
    installs: Annotated[tuple[tuple[str, str], ...], BeforeValidator(_pairs)] = ()
    fitted: FittedConstants = FittedConstants()
    # Published runs of it stand behind its constants.
    measured: bool = False

    @property
    def constants(self) -> Constants:
        return Constants(**{name: value for _, group in self.fitted for name, value in group})

    @property
    def default_cp_algo(self) -> CpAlgo:
        return "ring" if "ring" in self.cp_algos or not self.cp_algos else self.cp_algos[0]

    def exporting(self, form: str) -> Self:
        """This profile with the rules of one form of its export."""
        forms = tuple(
            row for row in (*self.exports, *self.other_exports) if row.form in (None, form)
        )
        return self.model_copy(update={"exports": forms, "other_exports": ()})


@cache
def framework_named(name: str) -> Framework:
    if not presets.find("frameworks", name) and (trainer := name.replace("_", "")) in _trainers():
        raise InputError(
            f"training.framework is {name}, which runs on transformers; write transformers, "
            f"and export --to {trainer}",
            "training.framework",
        )
    return Framework.read(presets.load("frameworks", name, "training.framework"), name)


def _trainers() -> list[str | None]:
    """The first form of that profile's export is accelerate's, which is no trainer."""
    return [row.form for row in framework_named("transformers").exports[1:]]
