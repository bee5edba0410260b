"""Phrases that several views share."""

from shardwright_app.figures.lettering import Line, Run
from shardwright_app.figures.subject import Subject
from shardwright_app.figures.theme import Theme


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def plan_line(subject: Subject, theme: Theme) -> Line:
    """The plan in brief, with each dimension in its colour."""
    return tuple(
        Run(f"{word}   ", theme.dimensions.get(word.split()[0], theme.muted))
        for word in subject.sharded.estimate.plan.words()
    )
