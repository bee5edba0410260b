"""Every collective of a step under one sharding, counted as the estimate counts it.

Under a pipeline, the estimate follows one stage. A block that this stage does not run is listed
for a stage that does, and none of its time is exposed.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from shardwright.core.arrays import first
from shardwright.core.progress import Progress
from shardwright.cost import terms as table
from shardwright.cost.estimate import Estimate, plan_pipeline
from shardwright.cost.ops.activations import rerun_share
from shardwright.cost.terms import Direction, Term
from shardwright.cost.time.step import exposed_shares
from shardwright.mesh.layout import whole_names
from shardwright.model.graph import Edge
from shardwright.planning.collectives.entry import KINDS, ListedCollective, costliest_first
from shardwright.planning.collectives.runs import Run, TrafficSite, pipeline_send, sites, source_of
from shardwright.sharding.context import ShardingContext
from shardwright.sharding.strategies import Sharding

_IN_LINE = {
    way: table.select_terms(table.PASS_TERMS[way], kind="traffic") for way in table.DIRECTIONS
}
# The estimate exposes a share of each of these as a whole, which its collectives bear pro rata.
_POOLED = ("expert_traffic", "weight_traffic", "gradient_sync", "weight_sync", "pipeline_transfers")


def list_collectives(
    context: ShardingContext, sharding: Sharding, priced: Estimate, progress: Progress | None = None
) -> tuple[ListedCollective, ...]:
    """Costliest first. `priced` is the estimate of this sharding."""
    step = _Step(context, sharding, priced, progress or Progress())
    entries = list(step.entries())
    pools_s: dict[str | None, float] = defaultdict(float)
    for entry in entries:
        pools_s[entry.part] += entry.exposed_s
    pools_s["weight_traffic"] = step.prefetched_s()  # With what comes over the host link.

    def exposed(entry: ListedCollective) -> ListedCollective:
        if entry.part not in _POOLED or not entry.exposed_s:
            return entry
        share = priced.time_s[entry.part] / pools_s[entry.part]
        return replace(entry, exposed_s=min(share * entry.exposed_s, entry.time_s))

    return costliest_first(map(exposed, entries))


class _Step:
    """Counts the runs of each collective. A pooled part's `exposed_s` is yet to be scaled."""

    def __init__(
        self, context: ShardingContext, sharding: Sharding, priced: Estimate, progress: Progress
    ) -> None:
        self._context, self._sharding, self._plan = context, sharding, priced.plan
        self._pace, self._pipeline = priced.pacing_stage, plan_pipeline(context.job, priced.plan)
        self._sites = list(progress.checked(sites(context, sharding)))
        self._progress = progress
        self._blocks = {block.name: number for number, block in enumerate(context.graph.blocks)}
        self._terms = np.zeros((len(Term), len(self._blocks), 1))
        for site in self._sites:
            for term, amount in site.terms.items():
                self._terms[term, self._blocks[site.block]] += amount
        self._shares = exposed_shares(context.job, context.plans, self._terms)

    def entries(self) -> Iterator[ListedCollective]:
        for site in self._progress.checked(self._sites):
            if site.of_weight:
                yield from (self._of_weight(site, run) for run in site.runs)
            else:
                for direction in table.DIRECTIONS:
                    yield from self._in_line(site, direction)
        if self._plan.pp > 1:
            yield from self._sends()

    def prefetched_s(self) -> float:
        each_s = table.total_of(self._terms, table.select_terms(overlap="prefetch"))
        return self._plan.micro_batches * first(self._pipeline.on_stage[self._pace] @ each_s)

    def _stage(self, site: TrafficSite, followed: int) -> tuple[int, float]:
        """The stage on which a site is counted, and its repeats there."""
        repeats = self._pipeline.on_stage[:, self._blocks[site.block]]
        stage = followed if repeats[followed] else int(repeats.argmax())
        return stage, float(repeats[stage])

    def _of_weight(self, site: TrafficSite, run: Run) -> ListedCollective:
        followed, part, passes = self._pace, "weight_traffic", self._plan.micro_batches
        if first(run.traffic.per_step):
            (term,) = table.SYNC_TERMS[run.traffic.direction]
            followed = int((self._pipeline.on_stage @ self._terms[term]).argmax())
            part, passes = term.row.label, 1
        stage, repeats = self._stage(site, followed)
        return self._entry(site, run, part, stage, passes * repeats, float(stage == followed))

    def _in_line(self, site: TrafficSite, direction: Direction) -> Iterator[ListedCollective]:
        runs = [run for run in site.runs if run.traffic.direction == direction]
        if not (whole_s := sum(first(run.traffic.time_s) for run in runs)):
            return
        block, micro_batches = self._blocks[site.block], self._plan.micro_batches
        terms_s = {term: first(site.terms.get(term, 0.0)) for term in _IN_LINE[direction]}
        part = max(terms_s, key=terms_s.__getitem__).row.label
        exposed_s = 0.0
        for term, time_s in terms_s.items():
            shares = np.broadcast_to(self._shares[term.row.overlap], self._terms.shape[1:])
            exposed_s += time_s * first(shares[block])
        stage, repeats = self._stage(site, self._pace)
        counts = float(stage == self._pace)
        for run in runs:
            share = counts * exposed_s / whole_s
            yield self._entry(site, run, part, stage, micro_batches * repeats, share)
        reruns = micro_batches * float(self._pipeline.recomputed[stage, :, block].sum())
        if direction == "backward" or not reruns or self._context.job.sharding.forward_only:
            return
        if not self._pipeline.recompute.repeats_forward:
            if not (rerun := first(rerun_share(self._context, site.owner))):
                return
            compute_s = first(site.terms.get(Term.COMPUTE_FORWARD_S, 0.0))
            exposed_s = first(site.terms.get(Term.SELECTIVE_S, 0.0)) / rerun - compute_s
            reruns *= rerun
        for run in runs:
            share = counts * max(exposed_s, 0) / whole_s
            entry = self._entry(site, run, "recompute", stage, reruns, share)
            yield replace(entry, phase="recompute", cause=f"{entry.cause}, in recompute")

    def _sends(self) -> Iterator[ListedCollective]:
        """The estimate prices every send as that of the block with the largest input."""
        largest = int(self._terms[Term.TRANSFER_S].argmax())
        times, part = self._plan.vpp * self._plan.micro_batches, Term.TRANSFER_S.row.label
        for site in self._sites:
            time_s = first(site.terms.get(Term.TRANSFER_S, 0.0))
            if time_s and isinstance(site.owner, Edge) and self._blocks[site.block] == largest:
                run = pipeline_send(self._context, site.owner, self._sharding, time_s)
                entry = self._entry(site, run, part, self._pace, times, 1.0)
                yield entry
                if not self._context.job.sharding.forward_only:
                    cause = "gradients pass between pipeline stages"
                    yield replace(entry, phase="backward", cause=cause)

    def _entry(
        self, site: TrafficSite, run: Run, part: str, stage: int, times: float, exposed_share: float
    ) -> ListedCollective:
        item = run.traffic
        members, calls = first(item.members), first(item.calls)
        received_bytes, time_s = first(item.received_bytes) / calls, times * first(item.time_s)
        held = received_bytes / first(item.collective.received(members)) / item.element_bytes
        return ListedCollective(
            kind=KINDS[item.collective],
            axes=whole_names(item.axes, tuple(self._context.stage_mesh.shape)),
            group_size=round(members),
            elements=round(held * item.collective.growth(members)),
            received_bytes=received_bytes,
            times=times * calls,
            time_s=time_s,
            exposed_s=exposed_share * time_s,
            operator=run.operator.name,
            source=source_of(run.operator),
            cause=run.cause,
            phase=item.direction,
            part=part,
            stage=stage,
            edge=site.owner if isinstance(site.owner, Edge) else None,
        )
