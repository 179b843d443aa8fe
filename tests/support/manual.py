"""The pages of the manual, parsed as Markdown."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]


class Example(NamedTuple):
    page: str
    line: int
    language: str
    text: str


@cache
def tokens(page):
    """Block and inline tokens, in the order of the page."""
    blocks = MarkdownIt("commonmark").enable("table").parse((ROOT / page).read_text())
    return [token for block in blocks for token in (block, *(block.children or ()))]


def examples(page):
    blocks = (token for token in tokens(page) if token.type in ("fence", "code_block"))
    return [Example(page, block.map[0] + 1, block.info, block.content) for block in blocks]


def example(page, words, language=None):
    """The one example on the page that holds these words."""
    found = [e for e in examples(page) if words in e.text and language in (None, e.language)]
    assert len(found) == 1, f"{page} has {len(found)} examples with {words!r}"
    return found[0]
