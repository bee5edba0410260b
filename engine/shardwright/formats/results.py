"""Results as the JSON that scripts read. These keys are a contract: add, but never rename."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from shardwright.core.documents import Document
from shardwright.cost.estimate import Estimate
from shardwright.model.counts import block_parameters, parameters
from shardwright.model.decoder import build_graph
from shardwright.model.graph import Graph
from shardwright.planning.check.check import Checked
from shardwright.planning.ilp.description import ShardedEdge, ShardedOperator, Transfer
from shardwright.planning.ilp.explain import EdgeExplanation, OperatorExplanation
from shardwright.planning.ilp.shard import Sharded
from shardwright.planning.improve.change import Change
from shardwright.planning.reports.reasons import Reason
from shardwright.planning.reports.reshard import Resharding
from shardwright.planning.search.cluster_size import Sized
from shardwright.planning.search.search import Ranking
from shardwright.spec.custom_graph import ProgramModel
from shardwright.spec.model import Model


def model_json(model: Model) -> Document:
    graph = build_graph(model)
    count = parameters(graph)
    described = {
        "name": model.name,
        "parameters": count.total,
        "active_parameters": count.active,
        "routed_expert_parameters": count.routed,
        "vision_parameters": parameters(build_graph(model, tower="frozen")).total - count.total,
        "blocks": [
            {
                "name": block.name,
                "repeats": block.repeats,
                "parameters": block_parameters(graph, block.name).total,
                "counted": block.in_model,
            }
            for block in graph.blocks
        ],
        "left_out": list(model.left_out),
        "model": model.model_dump(mode="json", exclude_defaults=True)
        | {"kv_heads": model.kv_heads, "head_dim": model.head_dim},
    }
    return described | _program(model, graph) if isinstance(model, ProgramModel) else described


def _program(model: ProgramModel, graph: Graph) -> Document:
    """Parameters and FLOPs are those of the program as written, with its dead code."""
    program, idle = model.program, parameters(graph).total - parameters(graph).active
    arguments = [x for x in program.trace.arguments if x.kind in ("weight", "input")]
    return {
        "parameters": program.parameters,
        "active_parameters": program.parameters - idle,
        "forward_flops": program.forward_flops,
        "unknown_operators": [operator.name for operator in program.unknown_operators],
        "batch": graph.batch,
        "seq": graph.seq,
        "mesh": dict(program.trace.mesh),
        "dims": dict(graph.sizes),
        "weights": list(dict.fromkeys(x.name for x in arguments if x.kind == "weight")),
        "inputs": {x.name: list(x.shape) for x in arguments if x.kind == "input"},
        "notes": program.notes,
    }


def check_json(checked: Checked) -> Document:
    return {
        "valid": checked.valid,
        "name": checked.plan.name,
        "plan": checked.plan.section(),
        "findings": [
            {
                "rule": finding.rule,
                "severity": finding.severity,
                "message": finding.message,
                "fixes": [dict(fix.changes) for fix in finding.fixes],
                **({"source": finding.source} if finding.source else {}),
            }
            for finding in checked.findings
        ],
        "cp": asdict(checked.cp),
    }


def estimate_json(estimate: Estimate) -> Document:
    plan = estimate.plan
    return {
        "name": plan.name,
        **asdict(estimate),
        "plan": plan.section(),
        "global_batch": plan.global_batch,
        "micro_batches": plan.micro_batches,
    }


def change_json(change: Change) -> Document:
    return estimate_json(change.estimate) | {
        "set": dict(change.set),
        "text": change.text,
        "kinds": list(change.kinds),
        "time_change": change.time_change,
        "alters_batch": change.alters_batch,
        "alters_checkpoint": change.alters_checkpoint,
        "needs": change.needs,
    }


def ranking_json(
    ranking: Ranking, smallest: Sized | None = None, suggestions: Sequence[Change] = ()
) -> Document:
    miss = ranking.closest_miss
    return {
        "plans": [{"rank": n, **estimate_json(e)} for n, e in enumerate(ranking.plans, start=1)],
        "tight": [estimate_json(estimate) for estimate in ranking.tight],
        "indistinct": ranking.indistinct,
        "space": dict(ranking.space),
        "candidates": ranking.candidates,
        "priced": ranking.priced,
        "fitting": ranking.fitting,
        "refused": {refusal.rule: refusal.count for refusal in ranking.refused},
        "over_memory": dict(ranking.over_memory),
        "best_safe": ranking.best_safe and estimate_json(ranking.best_safe),
        "roomier": ranking.roomier and estimate_json(ranking.roomier),
        "closest_miss": miss and estimate_json(miss),
        "suggestions": [change_json(change) for change in suggestions],
        "smallest_cluster": smallest
        and {
            "nodes": smallest.nodes,
            "devices_per_node": smallest.devices_per_node,
            "best": estimate_json(smallest.best),
        },
        "search_s": ranking.search_s,
    }


def reason_json(reason: Reason) -> Document:
    return {
        "key": reason.key,
        "used": reason.is_used,
        "opposite": reason.other and estimate_json(reason.other),
        "unverified": reason.unverified,
    }


def sharding_json(sharded: Sharded) -> Document:
    estimate, description = sharded.estimate, sharded.description
    return {
        "name": estimate.plan.name,
        "plan": estimate.plan.section(),
        "status": sharded.status,
        "objective": sharded.objective,
        "objective_bound": sharded.objective_bound,
        "step_s": estimate.step_s,
        "recipe_step_s": sharded.recipe_estimate.step_s,
        "allocated_gib": estimate.allocated_gib,
        "recipe_allocated_gib": sharded.recipe_estimate.allocated_gib,
        "device_gib": estimate.device_gib,
        "recipe_device_gib": sharded.recipe_estimate.device_gib,
        "capacity_gib": estimate.capacity_gib,
        "host_gib": estimate.host_gib,
        "recipe_verdict": sharded.recipe_estimate.verdict,
        "limit_gib": sharded.limit_gib,
        "verdict": estimate.verdict,
        "departures": sharded.departure_count,
        "departed": list(sharded.departures),
        "cannot_run": list(sharded.cannot_run),
        "conflict": sharded.conflict and asdict(sharded.conflict),
        "notes": list(sharded.notes),
        "caveats": list(estimate.caveats),
        "mesh": dict(description.mesh),
        "blocks": {block.name: block.repeats for block in description.blocks},
        "operators": [_operator(operator) for operator in description.operators],
        "edges": [_edge(edge) for edge in description.edges],
    }


def operator_explanation_json(explanation: OperatorExplanation) -> Document:
    return {
        "operator": explanation.operator.name,
        "summary": explanation.summary,
        "solved_again": explanation.solved_again,
        "alternatives": [asdict(alternative) for alternative in explanation.alternatives],
    }


def edge_explanation_json(explanation: EdgeExplanation) -> Document:
    edge, table = explanation.edge, explanation.cost_s.tolist()
    return {
        "from": edge.source,
        "to": edge.target,
        "input": edge.input,
        "forward": explanation.forward,
        "backward": explanation.backward,
        "time_s": explanation.time_s,
        "memory_gib": explanation.memory_gib,
        "made": list(explanation.made),
        "wanted": list(explanation.wanted),
        "cost_s": [[cost_s if math.isfinite(cost_s) else None for cost_s in row] for row in table],
        "chosen": list(explanation.chosen),
    }


def resharding_json(resharding: Resharding) -> Document:
    steps = [
        {
            "collective": each.step.collective,
            "axes": list(each.step.axes),
            "layout": str(each.step.after),
            "local_shape": list(each.local_shape),
            "received_elements": each.received_elements,
            "time_s": each.time_s,
        }
        for each in resharding.steps
    ]
    return {"steps": steps, "received_elements": resharding.received_elements}


def _transfers(owner: ShardedOperator | ShardedEdge) -> dict[str, list[dict[str, Any]]]:
    def step(transfer: Transfer) -> dict[str, Any]:
        fields = asdict(transfer)
        fields["bytes"] = fields.pop("size_bytes")
        return fields

    return {"forward": [*map(step, owner.forward)], "backward": [*map(step, owner.backward)]}


def _operator(operator: ShardedOperator) -> Document:
    fields = asdict(operator) | _transfers(operator)
    if operator.path is None:  # Only a program has these.
        del fields["source"], fields["path"]
    return fields


def _edge(edge: ShardedEdge) -> Document:
    fields = asdict(edge)
    return {"from": fields.pop("source"), "to": fields.pop("target"), **fields, **_transfers(edge)}
