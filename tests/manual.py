"""The manual's pages, and the code blocks and commands in them."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
}

_FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)
# In running text, a bare `shardwright export` is a name, and `shardwright export job.yaml` is not.
_INLINE = re.compile(r"`((?:shardwright (?:--|\w+ )|python \S+\.py|pytest |sudo )[^`]*)`")


@dataclass(frozen=True)
class Command:
    # Without the variables that are set before it.
    words: tuple[str, ...]
    status: int = 0

    def __str__(self):
        return shlex.join(self.words)


def blocks(text):
    """Each fenced block's language and contents."""
    return [(language, dedent(body)) for language, body in _FENCE.findall(text)]


def example(page, heading, language):
    """The first block of that language under the heading."""
    return next(body for kind, body in blocks(section(page, heading)) if kind == language)


def section(page, heading):
    """From the heading up to the next."""
    text = PAGES[page]
    after = text[re.search(rf"^#+ {re.escape(heading)}$", text, re.MULTILINE).end() :]
    hidden = _FENCE.sub(lambda block: " " * len(block[0]), after)
    end = re.search(r"^#+ ", hidden, re.MULTILINE)
    return after[: end.start()] if end else after


def prose(text):
    return _FENCE.sub("", text)


def commands(text):
    """Those of the blocks, in order, and then those of the running text."""
    lines = []
    for language, body in blocks(text):
        if language == "sh":
            lines += body.replace("\\\n", " ").splitlines()
        elif language == "console":
            lines += re.findall(r"^\$ (.*)", body, re.MULTILINE)
    return [command for line in lines + _INLINE.findall(prose(text)) for command in _parsed(line)]


def _parsed(line):
    status = re.search(r"# exits (\d+)", line)
    for part in line.split(" && "):
        words = shlex.split(part, comments=True)
        while words and re.match(r"[A-Z_]+=", words[0]):
            del words[0]
        if words:
            program = words[0].removeprefix(".venv/bin/")
            yield Command((program, *words[1:]), int(status[1]) if status else 0)
