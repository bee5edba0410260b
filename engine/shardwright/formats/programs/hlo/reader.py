"""The collectives of a compiled HLO module, as `lower(...).compile().as_text()` gives it."""

import re
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from shardwright.core.arrays import Ints
from shardwright.core.collectives import Collective
from shardwright.core.errors import InputError
from shardwright.core.limits import MAX_DEVICES, MAX_HLO_GROUP_IDS
from shardwright.formats.programs.hlo.groups import GROUPS, read_groups
from shardwright.formats.programs.hlo.loops import RunCounts
from shardwright.formats.programs.hlo.text import (
    HOW_TO_WRITE,
    Array,
    HloModule,
    Instruction,
    arrays,
    parse_module,
    top_level,
)
from shardwright.program.compiled import CompiledProgram, Emitted

_PRICED_AS = {
    "all-gather": Collective.ALL_GATHER,
    "reduce-scatter": Collective.REDUCE_SCATTER,
    "all-reduce": Collective.ALL_REDUCE,
    "all-to-all": Collective.ALL_TO_ALL,
    "ragged-all-to-all": Collective.ALL_TO_ALL,
    "collective-permute": Collective.PERMUTE,
    "collective-broadcast": Collective.PERMUTE,
}
# With a channel, the ids of these number replicas, unless they say that they are global.
_OVER_REPLICAS = ("all-gather", "reduce-scatter", "all-reduce")
_COMPUTES = ("dot", "convolution", "add", "multiply")
_CAVEATS = {
    "ragged-all-to-all": "A ragged-all-to-all is priced as if it filled its buffer.",
    "collective-broadcast": "A collective-broadcast is priced as one send of its operand.",
}

_Parts: TypeAlias = dict[tuple[str, str, str | None], Instruction]


def read_hlo(text: str, devices: int | None = None) -> CompiledProgram:
    """`devices` stands in where the module's first line does not count them."""
    module = parse_module(text)
    runs = RunCounts(module)
    found = [
        (name, instruction)
        for name, computation in module.computations.items()
        if name in runs.times
        for instruction in computation.instructions.values()
    ]
    if any(_awaits_partitioner(instruction) for _, instruction in found):
        raise InputError(f"it is not partitioned yet, so it has no collectives; {HOW_TO_WRITE}")
    numbering, emitted, notes = _Numbering(module, devices), [], []
    dtypes: set[str] = set()
    parts = _parts(found)
    for name, instruction in found:
        opcode = instruction.opcode.removesuffix("-start")
        if opcode == "send" and instruction.attribute("is_host_transfer") != "true":
            notes.append("Its send and recv instructions are not listed.")
        if opcode not in _PRICED_AS:
            continue
        result = _result(instruction)
        dtypes.update(array.dtype for array in result)
        emitted.append(
            Emitted(
                name=instruction.name,
                opcode=opcode,
                collective=_PRICED_AS[opcode],
                groups=numbering.groups(instruction, opcode),
                elements=sum(array.elements for array in result),
                size_bytes=sum(array.size_bytes for array in result),
                times=runs.times[name],
                is_async=_is_async(instruction) or name in runs.started,
                op_name=instruction.string("op_name") or "",
                source=module.source(_largest_part(name, instruction, result, parts))
                or module.source(instruction),
            )
        )
        notes += _caveats(opcode, runs.guessed[name])
    if "bf16[" in module.header and "f32" in dtypes and "bf16" not in dtypes:
        notes.append(
            "Its arguments are bf16 but its collectives f32, as XLA's CPU backend makes them. They "
            "are priced as written; an accelerator may send half the bytes, and may reduce-scatter "
            "where this all-reduces."
        )
    return CompiledProgram(numbering.devices, tuple(emitted), tuple(dict.fromkeys(notes)))


def _parts(found: list[tuple[str, Instruction]]) -> _Parts:
    """What takes each element of a tuple, by computation, maker and index. A start is the maker."""
    starts = {
        (name, each.name): operand
        for name, each in found
        if each.opcode.endswith("-done")
        for operand in each.operands()[:1]
    }
    return {
        (name, starts.get((name, operand), operand), each.attribute("index")): each
        for name, each in found
        if each.opcode == "get-tuple-element"
        for operand in each.operands()[:1]
    }


def _largest_part(
    computation: str, instruction: Instruction, result: list[Array], parts: _Parts
) -> Instruction:
    """A combined collective has the line of its first part, which may be a mere scalar."""
    index = max(range(len(result)), key=lambda index: result[index].size_bytes)
    return (
        parts.get((computation, instruction.name, str(index)), instruction)
        if index
        else instruction
    )


def _awaits_partitioner(instruction: Instruction) -> bool:
    if instruction.opcode == "custom-call":
        target = instruction.string("custom_call_target") or ""
        return target == "Sharding" or target.startswith("xla.sdy.")
    if instruction.opcode == "parameter":
        return "xla.sdy.sharding" in instruction.rest
    return instruction.opcode in _COMPUTES and ", sharding={devices" in instruction.rest


def _is_async(instruction: Instruction) -> bool:
    """The GPU backend writes a start and a done also for those that it waits for."""
    waits = re.search(r'is_sync\\?":\s*true', instruction.rest)
    return instruction.opcode.endswith("-start") and not waits


def _result(instruction: Instruction) -> list[Array]:
    """A start's shape is (operands, results, context), but for that of an all-reduce."""
    shape = instruction.shape
    if instruction.opcode.endswith("-start") and instruction.opcode != "all-reduce-start":
        shape = top_level(shape.removeprefix("("))[1]
    if not (found := arrays(shape)):
        raise InputError(f"the shape of {instruction.name} cannot be read; {HOW_TO_WRITE}")
    return found


def _caveats(opcode: str, guessed: list[Instruction]) -> Iterator[str]:
    if opcode in _CAVEATS:
        yield _CAVEATS[opcode]
    for each in guessed:
        if each.opcode == "while":
            yield f"The loop {each.name} has no known trip count; its body is counted once."
        else:
            yield f"Every branch of {each.name} is counted, although only one runs."


class _Numbering:
    """Turns groups of replicas or of partitions into groups of devices."""

    def __init__(self, module: HloModule, devices: int | None) -> None:
        replicas, partitions = module.count("replica_count"), module.count("num_partitions")
        self._replicas = replicas or 1
        self._partitions = partitions or (1 if replicas else devices or 1)
        self.devices = self._replicas * self._partitions
        if self.devices > MAX_DEVICES:
            raise InputError(f"it is compiled for over {MAX_DEVICES:,} devices")
        self._known: dict[tuple[str, str, bool], Ints] = {}

    def groups(self, instruction: Instruction, opcode: str) -> Ints:
        pairs = opcode == "collective-permute"
        key = "source_target_pairs" if pairs else "replica_groups"
        text = instruction.attribute(key, GROUPS)
        if text is None and (pairs or instruction.attribute(key, "(.)")):
            raise InputError(f"the {key} of {instruction.name} are in no spelling that is known")
        if instruction.attribute("use_global_device_ids") == "true":
            ids = "devices"
        elif instruction.attribute("channel_id") is None:
            ids = "replicas"
        else:
            ids = "whole replicas" if opcode in _OVER_REPLICAS else "partitions"
        spelling = text or "{}", ids, pairs
        if spelling not in self._known:
            self._known[spelling] = self._of_devices(instruction.name, *spelling)
            if len(self._known) * self.devices > MAX_HLO_GROUP_IDS:
                raise InputError(f"its distinct groups hold over {MAX_HLO_GROUP_IDS:,} ids")
        return self._known[spelling]

    def _of_devices(self, name: str, text: str, ids: str, pairs: bool) -> Ints:
        table = np.arange(self.devices).reshape(self._replicas, self._partitions)
        # A row for each id, with the devices that it stands for.
        meant = {"devices": table.reshape(-1, 1), "partitions": table.T}.get(ids, table)
        groups = read_groups(text)
        if not groups.size:
            groups = np.zeros((1, 2), np.int64) if pairs else np.arange(len(meant))[None]
        if groups.max() >= len(meant):
            raise InputError(
                f"{name} names id {groups.max()}, but there are {len(meant):,} {ids.split()[-1]}; "
                "give the mesh that it was compiled for"
            )
        distinct = groups[:, 1:] if pairs else groups
        if len(np.unique(distinct)) < distinct.size or (pairs and groups.shape[1] != 2):
            raise InputError(f"the groups of {name} overlap; {HOW_TO_WRITE}")
        if ids == "whole replicas":
            return meant[groups].reshape(len(groups), -1)
        return meant[groups].transpose(0, 2, 1).reshape(-1, groups.shape[1])
