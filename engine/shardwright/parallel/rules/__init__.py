"""The rules that decide whether a framework accepts a plan."""

from functools import cache

from shardwright.parallel.plans import Plans
from shardwright.parallel.rules import arithmetic, context, offered, optional
from shardwright.parallel.rules.rule import Case, Rule
from shardwright.spec.framework import Framework
from shardwright.spec.job import Job
from shardwright.spec.plan import Plan

_BY_LISTING = {rule.listed_as or rule.name: rule for rule in (*optional.RULES, *context.OPTIONAL)}


@cache
def rules_of(framework: Framework) -> tuple[Rule, ...]:
    own = (_BY_LISTING[name] for name in framework.rules)
    return (*arithmetic.RULES, *offered.RULES, *context.RULES, *own)


def broken_rules(job: Job, plan: Plan) -> list[Rule]:
    case, plans = Case(job), Plans.of(plan)
    return [rule for rule in rules_of(job.framework) if rule.broken(case, plans)[0]]
