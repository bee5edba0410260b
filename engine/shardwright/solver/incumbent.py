"""The best answer so far. Nothing becomes it without passing the evaluation."""

import math
from collections.abc import Sequence

from shardwright.solver.evaluation import Evaluation, evaluate
from shardwright.solver.problem import Problem

# Objectives this close, relatively, count as equal: far finer than a tie-break's price.
TOLERANCE = 1e-9


class Incumbent:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.choice: tuple[int, ...] | None = None
        self.evaluation: Evaluation | None = None
        self.objective = math.inf

    def offer(self, choice: Sequence[int]) -> None:
        """A tie leaves the earlier answer in place, so a start survives unless it is beaten."""
        evaluation = evaluate(self._problem, choice)
        if not evaluation.violations and evaluation.objective < self.to_beat(TOLERANCE / 1000):
            self.choice = tuple(map(int, choice))
            self.evaluation = evaluation
            self.objective = evaluation.objective

    def to_beat(self, gap: float) -> float:
        """What an answer must be below to be better by more than the relative `gap`."""
        return math.inf if self.choice is None else self.objective - gap * abs(self.objective)
