"""The dear parts of a subject, worked out on request. Imports no Matplotlib.

for need in missing(view.needs, subject, selection):
    subject = supplied(subject, need, selection, progress)
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal, TypeAlias

from shardwright.core.progress import Progress
from shardwright.planning.search import search
from shardwright_app.figures.subject import Selection, Subject

# Each is the name of a field of `Subject`.
Need: TypeAlias = Literal["ranking", "breakdown", "timeline", "curve", "scaling", "edge_costs"]


def missing(
    needs: Iterable[Need], subject: Subject, selection: Selection | None = None
) -> tuple[Need, ...]:
    """Cheap. A view that is shown without them says that it is waiting."""
    return tuple(need for need in needs if need == "ranking" and subject.ranking is None)


def supplied(
    subject: Subject, need: Need, selection: Selection | None, progress: Progress
) -> Subject:
    """The subject with that field filled in. For a worker thread: it can take seconds."""
    return replace(subject, ranking=search(subject.job, progress=progress))
