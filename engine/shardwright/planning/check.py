"""Whether a framework accepts a plan: every finding at once, each with its nearest fixes."""

from dataclasses import dataclass
from typing import Literal

from shardwright.parallel.plans import Plans
from shardwright.parallel.rules import broken_rules, context
from shardwright.parallel.rules.rule import Case, Rule
from shardwright.planning.complete import complete
from shardwright.planning.fixes import Fix, dotted_key, fixes_for
from shardwright.spec.job import Job
from shardwright.spec.plan import Plan, PlanSection


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: Literal["error", "warning"]
    message: str
    fixes: tuple[Fix, ...]
    # The dotted keys that it concerns, the most likely cause first.
    fields: tuple[str, ...]


@dataclass(frozen=True)
class Checked:
    plan: Plan
    findings: tuple[Finding, ...]
    cp: context.ContextReport

    @property
    def valid(self) -> bool:
        return all(finding.severity != "error" for finding in self.findings)


def check(job: Job, section: PlanSection) -> Checked:
    plan = complete(job, section)
    case, plans = Case(job), Plans.of(plan)

    def finding(rule: Rule) -> Finding:
        return Finding(
            rule.name,
            "error" if rule.severity == "error" else "warning",
            rule.explain(case, plans),
            fixes_for(job, section, rule),
            tuple(dotted_key(key) for key in rule.keys),
        )

    # Two forms of one rule can both fail, and the framework's own is listed last.
    broken = {rule.name: rule for rule in broken_rules(job, plan)}.values()
    ordered = sorted(broken, key=lambda rule: rule.severity != "error")
    return Checked(plan, tuple(map(finding, ordered)), context.report(case, plans))
