"""Where to look: the `search` section for plans, and the `size` section for clusters."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    GetCoreSchemaHandler,
    TypeAdapter,
    ValidationError,
    model_validator,
)
from pydantic_core import core_schema

from shardwright.core.limits import (
    MAX_COUNT,
    MAX_DEVICES,
    MAX_LISTED_VALUES,
    MAX_SIZED_DEVICES,
    MAX_SIZED_NODES,
)
from shardwright.core.units import NumberError, parse_count
from shardwright.spec.cluster import Cluster
from shardwright.spec.fields import Amount, Count, Listed, Section, words_of
from shardwright.spec.plan import (
    Chunks,
    CpAlgoField,
    Degree,
    KeptTensors,
    Order,
    PerChunk,
    RecomputeField,
    RecomputeModules,
    ScheduleField,
    Stages,
    Zero,
    check_chunks,
)

# A range of up to so many cluster sizes is tried whole.
_WHOLE_RANGE = 8


@dataclass(frozen=True)
class Choice:
    """The whole numbers that a key may take: those listed, or any within the bounds."""

    values: tuple[int, ...] | None = None
    low: int = 0
    high: int = MAX_COUNT

    def among(self, possible: tuple[int, ...] | range) -> tuple[int, ...]:
        """The values to try. Listed ones are kept even if impossible, for a rule to say why."""
        return self.values or tuple(value for value in possible if self.low <= value <= self.high)

    @classmethod
    def parse(cls, raw: Any, number: TypeAdapter[int]) -> Self:
        try:
            if isinstance(raw, Mapping) and raw and set(raw) <= {"min", "max"}:
                bounds = {key: number.validate_python(value) for key, value in raw.items()}
                low, high = bounds.get("min", 0), bounds.get("max", MAX_COUNT)
                if low > high:
                    raise ValueError("its min must not be above its max")
                return cls(None, low, high)
            if isinstance(raw, str):
                raw = words_of(raw)
            listed = raw if isinstance(raw, list | tuple) else [raw]
            if not 0 < len(listed) <= MAX_LISTED_VALUES:
                raise ValueError(f"must list from 1 to {MAX_LISTED_VALUES:,} values")
            return cls(tuple(sorted({number.validate_python(value) for value in listed})))
        except ValidationError as error:
            context = error.errors()[0].get("ctx", {})
            if "ge" in context or "le" in context:
                word, key = ("least", "ge") if "ge" in context else ("most", "le")
                raise ValueError(f"must be at {word} {context[key]:,}") from None
            if isinstance(context.get("error"), NumberError):
                raise context["error"] from None
            raise ValueError("must be a number, a list of numbers or {min, max}") from None


@dataclass(frozen=True)
class _Of:
    """Validates a Choice's numbers as the plan's field of the same name would."""

    number: Any

    def __get_pydantic_core_schema__(
        self, source: Any, handler: GetCoreSchemaHandler
    ) -> core_schema.CoreSchema:
        number: TypeAdapter[int] = TypeAdapter(self.number)
        return core_schema.no_info_plain_validator_function(lambda raw: Choice.parse(raw, number))


_Degrees = Annotated[Choice | None, _Of(Degree)]
_Counts = Annotated[Choice | None, _Of(Count)]
_Some = Field(min_length=1)


class SearchSection(Section):
    """The candidates for each key of a plan. None means the default bounds."""

    dp: _Degrees = None
    tp: _Degrees = None
    pp: Annotated[Choice | None, _Of(Stages)] = None
    cp: _Degrees = None
    ep: _Degrees = None
    etp: _Degrees = None
    sp: Annotated[tuple[bool, ...], _Some, Listed] | None = None
    cp_algo: Annotated[tuple[CpAlgoField, ...], _Some, Listed] | None = None
    ulysses: _Degrees = None
    vpp: Annotated[Choice | None, _Of(Chunks)] = None
    micro_batch: _Counts = None
    micro_batches: _Counts = None
    global_batch: _Counts = None
    zero: Annotated[Choice | None, _Of(Zero)] = None
    op: _Degrees = None
    reshard_after_forward: Annotated[tuple[bool, ...], _Some, Listed] | None = None
    recompute: Annotated[tuple[RecomputeField, ...], _Some, Listed] | None = None
    recompute_modules: RecomputeModules | None = None
    recompute_keep: KeptTensors | None = None
    schedule: Annotated[tuple[ScheduleField, ...], _Some, Listed] | None = None
    stage_layers: PerChunk | None = None
    stage_recompute: PerChunk | None = None
    order: Order | None = None

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.pp and self.vpp:
            check_chunks(*(min(choice.values or [choice.low]) for choice in (self.pp, self.vpp)))
        return self

    def with_bounds(self, bounds: dict[str, object]) -> Self:
        """With these keys read as a job file spells them, and the others as they are."""
        read = self.read(bounds, "search")
        return self.model_copy(update={key: getattr(read, key) for key in bounds})


def sizes_between(low: int, high: int) -> list[int]:
    """Both ends, and the powers of two and their halfway points, which divide most batches."""
    if high - low < _WHOLE_RANGE:
        return list(range(low, high + 1))
    round_sizes = (odd << power for power in range(high.bit_length()) for odd in (1, 3))
    return sorted({low, high, *(size for size in round_sizes if low < size < high)})


def _nodes(value: Any) -> list[Any]:
    entries = value if isinstance(value, list | tuple) else words_of(str(value))
    found: list[Any] = []
    for entry in entries:
        first, dots, last = str(entry).partition("..")
        if not dots:
            found.append(entry)
            continue
        try:
            low, high = int(parse_count(first)), int(parse_count(last))
        except ValueError:
            low = high = 0
        if not 1 <= low <= high <= MAX_DEVICES:
            raise ValueError(
                f"must be counts, or a rising range such as 4..64, from 1 to {MAX_DEVICES:,}"
            )
        found += sizes_between(low, high)
    return found


def _prices(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return [(str(name), price) for name, price in value.items() if price is not None]
    entries = value if isinstance(value, list | tuple) else words_of(str(value))
    pairs = [entry.split("=") if isinstance(entry, str) else entry for entry in entries]
    if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
        raise ValueError("must give each device's price for an hour, as in h100=2.5")
    return pairs


class SizeSection(Section):
    devices: (
        Annotated[tuple[str, ...], Field(min_length=1, max_length=MAX_SIZED_DEVICES), Listed] | None
    ) = Field(None, description="Device presets to compare; by default the job's own.")
    nodes: (
        Annotated[
            tuple[Count, ...],
            Field(min_length=1, max_length=MAX_SIZED_NODES),
            BeforeValidator(_nodes),
        ]
        | None
    ) = Field(None, description="Cluster sizes to compare: a list, or a range such as 4..64.")
    price: Annotated[tuple[tuple[str, Amount], ...], BeforeValidator(_prices)] = Field(
        (), description="What each device costs for an hour, as in h100=2.5 b200=4."
    )
    days: Amount | None = Field(None, description="The deadline for the whole run.")
    budget: Amount | None = Field(None, description="The most that the whole run may cost.")


@dataclass(frozen=True)
class Machine:
    """A device that `size` may compare, wired as a cluster of it would be."""

    name: str
    # None for the job's own.
    cluster: Cluster | None
    # The dotted keys that make the job's cluster this one.
    set: Mapping[str, Any]
    price_per_device_hour: float | None = None
