"""Something that happened, for the strip above the results."""

import traceback
from dataclasses import dataclass
from typing import Literal

from shardwright.core.errors import InputError


@dataclass(frozen=True)
class Notice:
    text: str
    severity: Literal["error", "warning", "done"] = "error"
    # The traceback of an error that is not the user's.
    details: str = ""
    # It sums up an import, whose settings can be listed.
    of_import: bool = False


def notice_of(error: BaseException) -> Notice:
    if isinstance(error, InputError):
        return Notice(str(error))
    text = f"Shardwright failed, and your job is unchanged: {type(error).__name__}: {error}"
    return Notice(text, details="".join(traceback.format_exception(error)))
