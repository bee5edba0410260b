"""Assembles a program's graph: blocks, streams, parameters and fan-outs."""

from collections import defaultdict
from dataclasses import replace
from functools import lru_cache
from math import prod

from shardwright.core.progress import give_way
from shardwright.model.graph import STREAM, Block, Graph, Kind, Operator, Place, Tensor, View
from shardwright.model.imported.dims import Dims, is_routed
from shardwright.model.imported.names import block_names, operator_labels, unused, words
from shardwright.model.imported.operators import OperatorWriter, function_of
from shardwright.model.imported.sites import OperatorSite, Sites
from shardwright.program.passes import Program
from shardwright.program.trace import NodeKind
from shardwright.spec.dim_roles import DimRole

# The block of what must exist before the first layer, where the program itself has none.
_INPUTS = "inputs"


@lru_cache(maxsize=8)
def program_graph(program: Program, fused: bool = True) -> Graph:
    """`fused` says whether each chain of light nodes is one kernel."""
    return _Assembler(program, fused).graph()


class _Assembler:
    def __init__(self, program: Program, fused: bool) -> None:
        self._program, self._sites, self._fused = program, Sites(program), fused
        self._dims = Dims(program, self._sites)
        self._writer = OperatorWriter(program, self._dims, fused)
        self._blocks = block_names(program)
        first = program.folding.sections[0]
        self._opening = _INPUTS if first.folded else self._blocks[first]
        self._operators: dict[str, Operator] = {}
        self._outputs: dict[OperatorSite, Tensor] = {}
        self._taken: set[str] = set()
        self._owners: dict[OperatorSite, Operator] = {}

    def graph(self) -> Graph:
        self._name_outputs()
        for site in self._sites:
            block = self._outputs[site].producer.partition(".")[0]
            made = [self._operand(producer, site, block) for producer in site.operands]
            self._add(self._writer.operator(site, self._outputs[site], made))
        for site in self._sites.streams.values():
            made = [self._handed(producer, site) for producer in site.operands]
            self._add(self._writer.operator(site, self._outputs[site], made))
        self._finish_outputs()
        if self._fused:
            self._merge_projections()
        self._fan_out()
        blocks, layers = self._placed_blocks()
        by_block = {name: number for number, name in enumerate(["residual", *blocks])}
        ordered = sorted(self._operators.values(), key=lambda op: by_block[op.block])
        used = {dim for operator in ordered for dim in operator.dims}
        roles = self._dims.roles
        dims = [dim for dim in roles if dim in used or roles[dim] is DimRole.TOP_K]
        return Graph(
            {operator.name: operator for operator in ordered},
            tuple(blocks.values()),
            tuple(by_block[name] - 1 for name in layers),
            {dim: self._dims.sizes[dim] for dim in dims},
            {dim: roles[dim] for dim in dims},
            batch=1 if self._dims.adds_batch else self._program.batch.size,
            seq=self._dims.seq,
        )

    def _name(self, block: str, label: str) -> str:
        name = unused(f"{block}.{label}", self._taken)
        self._taken.add(name)
        return name

    def _add(self, operator: Operator) -> Tensor:
        give_way()
        self._operators[operator.name] = operator
        return operator.output

    def _name_outputs(self) -> None:
        routed = {site for site in self._sites if is_routed(site)}
        for site in reversed(list(self._sites)):  # What the experts' weights go through, too.
            if site in routed and site.kind is not NodeKind.DISPATCH:
                routed.update(site.operands)
        for site in self._sites.streams.values():
            name = self._name(*STREAM.split("."))
            self._outputs[site] = self._writer.output(site, name, "main")
        for section, sites in self._sites.sections.items():
            groups = self._program.groups[section]
            labels = operator_labels(groups, [function_of(group) for group in groups])
            for site, label in zip(sites, labels, strict=True):
                view: View = "experts" if site in routed else "main"
                name = self._name(self._blocks[section], label)
                self._outputs[site] = self._writer.output(site, name, view)

    def _operand(self, producer: OperatorSite, user: OperatorSite, block: str) -> Tensor:
        if producer in self._outputs:
            return self._outputs[producer]
        if not producer.is_weight:
            return self._data(producer, block)
        if producer.value not in self._program.folding.shared:
            return self._parameter(producer, user, block)
        # A weight that every repeat uses exists once, and reaches them as an activation does.
        weight = self._parameter(producer, user, self._opening)
        self._outputs[producer] = self._passed_on(weight, self._opening, "shared_weight")
        return self._outputs[producer]

    def _data(self, site: OperatorSite, block: str) -> Tensor:
        is_input = site.value.kind == "input"
        label = "_".join(words(site.value.name)[-2:]) if is_input else ""
        name = self._name(self._opening if is_input else block, label or "data")
        output = self._add(self._writer.argument(site, self._writer.output(site, name, "main")))
        if is_input:
            self._outputs[site] = output
        return output

    def _parameter(self, site: OperatorSite, user: OperatorSite, block: str) -> Tensor:
        """Each use has a parameter of its own, tied to the first."""
        used_by = self._outputs[user]
        label, last = used_by.producer.partition(".")[2], words(site.value.name)[-1:]
        role = last[0] if last and not label.endswith(last[0]) and last[0].isalpha() else "weight"
        output = self._writer.output(site, self._name(block, f"{label}_{role}"), used_by.view)
        operator = self._writer.argument(site, output)
        assert operator.origin
        owner = self._owners.setdefault(site, operator)
        folded = bool(user.section and user.section.folded)
        return self._add(
            replace(
                operator,
                tied_to=None if owner is operator else owner.name,
                quantised=folded and user.kind is NodeKind.CONTRACTION and len(output.dims) > 1,
                origin=replace(
                    operator.origin, source=user.group.root.source if user.group else None
                ),
            )
        )

    def _passed_on(self, x: Tensor, block: str, function: str) -> Tensor:
        """An operator that computes nothing, but leaves no partial sum."""
        output = replace(x, producer=self._name(block, function))
        producer = self._operators.get(x.producer)
        origin = producer.origin if producer else None
        return self._add(
            Operator(
                output.producer, Kind.ELEMENTWISE, function, (x,), output, passes=0.0, origin=origin
            )
        )

    def _handed(self, producer: OperatorSite, stream: OperatorSite) -> Tensor:
        """An edge into a stream is paid for by its producer's block, so it must have one."""
        x = self._operand(producer, stream, self._opening)
        if producer.is_stream:
            return self._passed_on(x, self._opening, "handover")
        return x

    def _finish_outputs(self) -> None:
        flow = self._program.flow
        for value in dict.fromkeys(map(flow.base, self._program.trace.outputs)):
            if value in flow.active and value.kind == "computed":
                operator = self._operators[self._outputs[self._sites.producer(value)].producer]
                if operator.kind in (Kind.CONTRACTION, Kind.LOOKUP):
                    self._passed_on(operator.output, operator.block, "output")

    def _merge_projections(self) -> None:
        """Software with fused kernels runs q, k and v as one matmul, as it does gate and up."""
        siblings: dict[tuple[str, Tensor], list[Operator]] = defaultdict(list)
        for operator in self._operators.values():
            if operator.function == "matmul" and operator.quantised and not operator.matmul_dims[3]:
                siblings[operator.block, operator.inputs[0]].append(operator)
        for matmuls in siblings.values():
            widths = [prod(self._dims.sizes[dim] for dim in op.matmul_dims[1]) for op in matmuls]
            for operator, width in zip(matmuls, widths, strict=True):
                self._add(replace(operator, kernel_share=width / sum(widths)))

    def _fan_out(self) -> None:
        """A tensor gets a fan-out in each block that reads it twice, and one for its blocks."""
        operators = self._operators
        uses: dict[str, dict[str, list[tuple[str, int]]]] = defaultdict(lambda: defaultdict(list))
        for operator in operators.values():
            for position, x in enumerate(operator.inputs):
                payer = operators[x.producer] if operator.kind is Kind.STREAM else operator
                uses[x.producer][payer.block].append((operator.name, position))
        repeated = {name for section, name in self._blocks.items() if section.repeats > 1}
        for name, by_block in uses.items():
            producer = operators[name]
            own = by_block.pop(producer.block, [])
            for block, readers in by_block.items():
                if len(readers) > 1:
                    readers = [(self._add_fan_out(producer, block, readers), 0)]
                own += readers
            # What every repeat of another block keeps is held once.
            if producer.kind is not Kind.STREAM and (len(own) > 1 or repeated & by_block.keys()):
                self._add_fan_out(producer, producer.block, own)

    def _add_fan_out(self, producer: Operator, block: str, readers: list[tuple[str, int]]) -> str:
        operators = self._operators
        label = "input" if producer.kind is Kind.STREAM else f"{producer.label}_out"
        output = replace(producer.output, producer=self._name(block, label))
        keepers = [operators[name] for name, at in readers if at in operators[name].keeps]
        for name, position in readers:
            inputs = list(operators[name].inputs)
            inputs[position] = replace(inputs[position], producer=output.producer)
            operators[name] = replace(operators[name], inputs=tuple(inputs))
        fork = Operator(
            output.producer,
            Kind.FAN_OUT,
            "fork",
            (producer.output,),
            output,
            frozenset(dim for dim in output.dims if all(
                _whole_in(operators[name], at, dim) for name, at in readers
            ) and dim in producer.whole),
            keeps=frozenset([0] if keepers else []),
            keeps_output=bool(keepers),
            quantised=bool(keepers) and all(keeper.quantised for keeper in keepers),
            needs_gradient=producer.needs_gradient and producer.kind is not Kind.INPUT,
            origin=producer.origin and replace(producer.origin, members=()),
        )  # fmt: skip
        return self._add(fork).producer

    def _placed_blocks(self) -> tuple[dict[str, Block], list[str]]:
        """All but the two ends are layers, which can be recomputed and lie on any stage."""
        folding, names = self._program.folding, self._blocks
        layers = list(folding.order)
        blocks: dict[str, Block] = {}
        if any(operator.block == _INPUTS for operator in self._operators.values()):
            blocks[_INPUTS] = Block(_INPUTS, 1, "first")
        places: dict[object, Place] = {}
        if len(layers) > 1 and not layers[-1].folded:
            places[layers.pop()] = "last"
        if len(layers) > 1 and not layers[0].folded:
            places[layers.pop(0)] = "first"
        for section, name in names.items():
            blocks[name] = Block(name, section.repeats, places.get(section, "layers"))
        return blocks, [names[section] for section in layers]


def _whole_in(reader: Operator, position: int, dim: str) -> bool:
    own = dict(reader.inputs[position].arrival)[dim]
    return not own or own in reader.whole
