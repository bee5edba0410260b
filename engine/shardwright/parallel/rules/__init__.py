"""The rules that decide whether a framework accepts a plan."""

from functools import cache

from shardwright.parallel.plans import Plans
from shardwright.parallel.rules import (
    arithmetic,
    by_hand,
    context,
    context_optional,
    offered,
    optional,
    pipeline,
    sharded,
)
from shardwright.parallel.rules.rule import Case, Rule
from shardwright.spec.framework import Framework
from shardwright.spec.job import Job
from shardwright.spec.plan import Plan

_COMMON = (*arithmetic.RULES, *pipeline.RULES, *offered.RULES, *context.RULES)
_OPTIONAL = (*optional.RULES, *pipeline.OPTIONAL, *sharded.RULES, *context_optional.RULES)
BY_LISTING = {rule.listing: rule for rule in (*_COMMON, *_OPTIONAL)}


def rules_for(job: Job) -> tuple[Rule, ...]:
    if job.mesh:  # No framework's rules speak of axes that it has never heard of.
        return (*by_hand.RULES, BY_LISTING["precision"], BY_LISTING["zero.offered"])
    return (*rules_of(job.framework), *[by_hand.UNEVEN] * bool(job.sharding.rules))


@cache
def rules_of(framework: Framework) -> tuple[Rule, ...]:
    return (
        *(rule for rule in _COMMON if rule.listing not in framework.unverified),
        *(BY_LISTING[name] for name in framework.rules),
        *(BY_LISTING[name].unverified() for name in framework.unverified),
    )


def broken_rules(job: Job, plan: Plan) -> list[Rule]:
    return broken_in(Case(job), Plans.of(plan))


def broken_in(case: Case, plan: Plans) -> list[Rule]:
    return [rule for rule in rules_for(case.job) if rule.test(case, plan)]


def causes(case: Case, broken: list[Rule]) -> list[Rule]:
    """The broken rules worth reporting: one of each name, and none that follows from another."""
    errors = {rule.name for rule in broken if rule.severity == "error"}
    if case.typed.dp:  # What follows from a dp that was typed holds whether or not it fits.
        errors.discard("devices")
    # Two forms of one rule can both fail, and the framework's own is listed last.
    return list({rule.name: rule for rule in broken if errors.isdisjoint(rule.after)}.values())
