"""The parts of each block: the sum over its operators and edges."""

import numpy as np

from shardwright.core.arrays import Floats
from shardwright.core.progress import Progress
from shardwright.cost.edges import crossing, edge_parts
from shardwright.cost.operators import price_operator
from shardwright.cost.parts import Part, Parts
from shardwright.cost.recipe import recipe
from shardwright.cost.setting import Setting
from shardwright.cost.strategies import Sharding
from shardwright.model.decoder import graph_of
from shardwright.parallel.grid import structure
from shardwright.parallel.plans import Plans, grouped
from shardwright.spec.job import Job


def block_parts(setting: Setting, sharding: Sharding) -> Floats:
    """[part, block, plan], for one repeat of each block."""
    graph = setting.graph
    index = {block.name: number for number, block in enumerate(graph.blocks)}
    totals = np.zeros((len(Part), len(index), len(setting.plans)))

    def add(block: str, parts: Parts) -> None:
        for part, amount in parts.items():
            totals[part, index[block]] += amount

    for name, operator in graph.operators.items():
        add(operator.block, price_operator(setting, operator, [sharding[name]]).parts)
    for edge in graph.edges:
        add(edge.block, edge_parts(setting, edge, crossing(setting, edge, sharding)))
    return totals


def recipe_parts(job: Job, plans: Plans, progress: Progress) -> Floats:
    """The same for any valid plans under their recipes. Each structure is walked once."""
    totals = np.empty((len(Part), len(graph_of(job).blocks), len(plans)))
    for rows in grouped(structure(job, plans)):
        progress.check()
        setting = Setting(job, plans[rows])
        totals[:, :, rows] = block_parts(setting, recipe(setting))
    return totals
