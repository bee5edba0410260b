"""Reads StableHLO text with Shardy's annotations. Calls are inlined, and loops written out."""

import re
from collections import ChainMap
from collections.abc import MutableMapping, Sequence
from functools import lru_cache
from math import prod
from typing import Any, TypeAlias

from shardwright.core.errors import InputError
from shardwright.core.limits import MAX_DEVICES, MAX_MESH_AXES, MAX_NESTING
from shardwright.formats.programs.mlir_text import (
    MlirModule,
    MlirStatement,
    Region,
    integers,
    symbol,
    type_names,
    value_names,
)
from shardwright.formats.programs.stablehlo_ops import Operation, translate
from shardwright.program import factor_rules
from shardwright.program.manual import to_global
from shardwright.program.trace import NodeKind, SourceLine, Spec, Trace, Value
from shardwright.program.weights import guess_weights

_Values: TypeAlias = MutableMapping[str, Value]

_DTYPES = {"bf16": "bf16", "f16": "fp16", "i1": "bool", "i64": "int64", "ui64": "int64"}
_SHARDING = re.compile(r"<(?:@[\w.]+|mesh<[^>]*>), \[((?:\{[^{}]*\}(?:p\d+)?(?:, )?)*)\]")
_CHECKPOINT = re.compile(r"(^|/)(checkpoint|remat\d*)(/|$)")
_CALLS = ("call", "func.call", "stablehlo.composite")
# Scopes that JAX's own transformations add to an operator's name.
_MACHINERY = re.compile(r".*[()>].*|while|body|cond|closed_call|checkpoint|remat\d*|shard_map")


def read_stablehlo(stream: Any) -> Trace:
    return _Reader(MlirModule(stream)).read()


@lru_cache(maxsize=4096)
def _typed(name: str) -> tuple[tuple[int, ...], str]:
    match = re.fullmatch(r"((?:\d+x)*)([a-z].*)", name)
    if not match:
        raise InputError(f"tensor<{name[:40]}> has no fixed shape; lower it with concrete sizes")
    element = match[2]
    if element.startswith(("f8", "f4")):
        dtype = "fp8"
    elif element.startswith(("f", "complex")):
        dtype = "fp32"
    else:
        dtype = "int8" if element.endswith(("i8", "i4")) else "int32"
    return integers(match[1]), _DTYPES.get(element, dtype)


class _Reader:
    def __init__(self, module: MlirModule) -> None:
        self._module, self._trace = module, Trace("jax")
        self._sizes: dict[Region, int] = {}
        self._scopes: dict[str, str] = {}
        # Loop steps so far, since a step need not make a node.
        self._read = 0

    def read(self) -> Trace:
        trace, main = self._trace, self._module.functions.get("main")
        if main is None:
            raise InputError("it has no function @main; write it with jax.jit(loss).lower(...)")
        self._read_mesh()
        trace.check_room(self._size(main.regions[0]))
        values: _Values = {}
        signature = main.head.partition(") -> ")[0]
        for entry in re.split(r"(?=%arg\d+: )", signature)[1:]:
            name = entry.partition(":")[0]
            x = values[name] = Value(*_typed(type_names(entry)[0]))
            x.name = self._module.name(entry.partition(" loc(")[2]) or name[1:]
            x.spec = self._spec(entry, x)
            trace.arguments.append(x)
        guess_weights(trace)
        trace.outputs = self._run(main.regions[0], values, None, "")
        weights = [x.shape for x in trace.arguments if x.kind == "weight"]
        returned = [x.shape for x in trace.outputs]
        if len(weights) > 1 and all(returned.count(s) >= weights.count(s) for s in set(weights)):
            raise _not_the_loss()
        if not any(x.spec for x in (*trace.arguments, *(node.output for node in trace.nodes))):
            trace.mesh = {}
        return trace

    def _read_mesh(self) -> None:
        meshes = [s.head.partition("]")[0] for s in self._module.statements if s.name == "sdy.mesh"]
        found = {tuple(re.findall(r'"([^"]*)"=(\d+)', mesh)) for mesh in meshes} - {()}
        if len(found) > 1:
            raise InputError(f"it uses {len(found)} meshes, and only one can be planned")
        mesh = {name: int(size) for name, size in next(iter(found), ())}
        if len(mesh) > MAX_MESH_AXES or not 0 < prod(mesh.values()) <= MAX_DEVICES:
            raise InputError(
                f"its mesh must have at most {MAX_MESH_AXES} axes and 1 to {MAX_DEVICES:,} devices"
            )
        self._trace.mesh = mesh

    def _specs(self, text: str) -> list[Spec]:
        if re.search(r'mhlo\.sharding = "\{devices', text):
            raise InputError(
                "its shardings are GSPMD's, which name no mesh axes; "
                "lower it with jax_use_shardy_partitioner switched on"
            )
        return [
            tuple(map(self._axes, re.findall(r"\{([^{}]*)\}", dims)))
            for dims in _SHARDING.findall(text)
        ]

    def _axes(self, text: str) -> tuple[str, ...] | None:
        if '":(' in text:
            raise InputError(f"it splits a dim over part of a mesh axis, {text}; use whole axes")
        axes = tuple(re.findall(r'"([^"]*)"', text))
        for axis in axes:
            if axis not in self._trace.mesh:
                raise InputError(f"a sharding uses the axis {axis}, which its mesh lacks")
        return axes if axes or "?" not in text else None

    def _spec(self, text: str, value: Value, number: int = 0) -> Spec | None:
        specs = self._specs(text)[number:]
        if specs and len(specs[0]) != len(value.shape):
            raise ValueError("a sharding has not as many dims as its tensor")
        return specs[0] if specs else None

    def _size(self, region: Region, depth: int = 0) -> int:
        """Its statements, with calls written out and loops run once."""
        if depth > MAX_NESTING:
            raise InputError(f"its calls are nested over {MAX_NESTING} deep, or lead in a circle")
        if region not in self._sizes:
            inner = [r for s in region.statements for r in s.regions or self._callee(s)]
            own = len(region.statements)
            self._sizes[region] = own + sum(self._size(r, depth + 1) for r in inner)
        return self._sizes[region]

    def _callee(self, statement: MlirStatement) -> list[Region]:
        if statement.name not in _CALLS:
            return []
        return self._module.functions[symbol(statement.head)].regions

    def _scope(self, location: str) -> str:
        if location not in self._scopes:
            name = self._module.name(location)
            if "transpose(jvp" in name:
                raise _not_the_loss()
            scopes = name.split("/")[:-1]
            self._scopes[location] = ".".join(s for s in scopes if not _MACHINERY.fullmatch(s))
        return self._scopes[location]

    def _run(
        self, region: Region, values: _Values, caller: SourceLine | None, scope: str
    ) -> list[Value]:
        trace = self._trace
        for statement in region.statements:
            if statement.name.endswith("return"):
                return [values[name] for name in statement.operands]
            is_constraint = statement.name == "sdy.sharding_constraint"
            source = self._module.with_caller if is_constraint else self._module.source
            trace.source = source(statement.location) or caller
            trace.module = ".".join(filter(None, (scope, self._scope(statement.location))))
            start, counted = len(trace.nodes), trace.checkpointed_flops
            results = self._statement(statement, values)
            if _CHECKPOINT.search(self._module.name(statement.location)):
                trace.checkpointed_flops = counted + trace.flops_since(start)
            values.update(zip(statement.results, results, strict=True))
        raise ValueError("a region does not return")

    def _inside(self, region: Region, values: _Values) -> list[Value]:
        trace = self._trace
        source, module = trace.source, trace.module
        results = self._run(region, values, source, module)
        trace.source, trace.module = source, module
        return results

    def _statement(self, statement: MlirStatement, values: _Values) -> Sequence[Value]:
        name = statement.name
        if name == "stablehlo.while":
            return self._loop(statement, values)
        if name == "sdy.manual_computation":
            return self._manual(statement, values)
        if name in ("stablehlo.case", "stablehlo.if"):
            self._trace.note(f"of the branches at {self._trace.source}, only the longest is priced")
            return self._inside(max(statement.regions, key=self._size), ChainMap({}, values))
        operands = [values[operand] for operand in statement.operands]
        if name in _CALLS and not statement.head.startswith(' "chlo.'):
            callee = self._module.functions[symbol(statement.head)]
            bound = dict(zip(callee.operands, operands, strict=True))
            return self._inside(callee.regions[0], bound)
        if name.endswith(("optimization_barrier", "sharding_group")):
            return operands[: len(statement.results)]
        outputs = [Value(*_typed(type_name)) for type_name in statement.result_types]
        if name in ("sdy.sharding_constraint", "sdy.reshard") or "@Sharding(" in statement.head:
            outputs[0].spec = self._spec(statement.head, outputs[0])
            self._constrain("constraint", operands[0], outputs[0])
        elif outputs:
            translate(Operation(self._trace, statement, operands, outputs))
            if "sdy.sharding" in statement.text:  # Explicit sharding states every result's.
                for number, x in enumerate(outputs):
                    x.spec = self._spec(statement.text, x, number)
        return outputs

    def _constrain(self, function: str, x: Value, output: Value) -> None:
        rule = factor_rules.pointwise((x.shape,), output.shape)
        self._trace.emit(NodeKind.CONSTRAINT, function, [x], output, rule)

    def _loop(self, statement: MlirStatement, values: _Values) -> list[Value]:
        names, given = statement.operands[::2], statement.operands[1::2]
        carried = [values[name] for name in given]
        condition, body = statement.regions
        trips = self._trips(condition, ChainMap(dict(zip(names, carried, strict=True)), values))
        self._read += trips
        self._trace.check_room(max(trips * self._size(body), self._read))
        for _ in range(trips):
            carried = self._inside(body, ChainMap(dict(zip(names, carried, strict=True)), values))
        return carried

    def _trips(self, condition: Region, values: _Values) -> int:
        """scan and fori_loop count from one constant up to another."""
        self._inside(condition, values)
        tests = [s for s in condition.statements if s.name == "stablehlo.compare"]
        if len(tests) == 1 and tests[0].head.lstrip().startswith("LT"):
            start, stop = (values[name].constant for name in tests[0].operands)
            if start is not None and stop is not None:
                return max(int(stop - start), 0)
        raise InputError(
            f"how often the loop at {self._trace.source} runs depends on the data; "
            "use lax.scan, or fori_loop with fixed bounds"
        )

    def _manual(self, statement: MlirStatement, values: _Values) -> list[Value]:
        trace, specs = self._trace, self._specs(statement.head)
        half = len(statement.operands) // 2
        outer = [values[name] for name in statement.operands[:half]]
        axes_text, _, signature = statement.head.partition("manual_axes={")[2].partition("}")
        manual = re.findall(r'"([^"]*)"', axes_text)
        local = [Value(*_typed(name)) for name in type_names(signature)]
        start = len(trace.nodes)
        bound = dict(zip(value_names(signature), local, strict=True))
        results = self._inside(statement.regions[0], bound)
        body = trace.nodes[start:]
        given = {x: [axes or () for axes in spec] for x, spec in zip(local, specs, strict=False)}
        to_global(body, given, trace.mesh, manual)
        del trace.nodes[start:]
        for x, inner in zip(outer, local, strict=True):
            if x.kind == "computed":
                self._constrain("shard_map", x, inner)
            else:  # An argument is resharded on the edge to whatever uses it.
                trace.reshape(x, inner, "shard_map")
        trace.nodes += body
        outputs = [Value(*_typed(name)) for name in statement.result_types]
        for x, output, spec in zip(results, outputs, specs[half:], strict=True):
            output.spec = spec
            if x.shape == output.shape:
                self._constrain("shard_map", x, output)
            else:
                trace.unknown("shard_map", [x], [output])
        return outputs


def _not_the_loss() -> InputError:
    return InputError(
        "it holds a backward pass, which is derived here and would count twice; lower the loss "
        "alone.\n  Bring a loss.mlir: jax.jit(loss).lower(params, batch).as_text(debug_info=True)"
        "\n  Or, for the collectives of the whole step, a step.hlo: "
        "jax.jit(step).lower(params, batch).compile().as_text()"
    )
