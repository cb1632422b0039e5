"""Reading the manual's pages."""

import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@dataclass(frozen=True)
class Block:
    line: int
    code: str

    @property
    def quotes(self):
        """The example file that the block's first line names, if any."""
        match = re.match(r"# (examples/\S+)\n", self.code)
        return match and ROOT / match[1]


def _tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def python_blocks(page):
    fences = (token for token in _tokens(page) if token.type == "fence")
    return [Block(fence.map[0] + 2, fence.content) for fence in fences if fence.info.strip() in ("python", "py")]


def script(blocks):
    """One program in which each line has its number on the page, so that tracebacks point there."""
    lines = []
    for block in blocks:
        lines += [""] * (block.line - 1 - len(lines)) + block.code.splitlines()
    return "\n".join(lines) + "\n"


def links(page):
    inlines = (child for token in _tokens(page) for child in token.children or ())
    return [target for child in inlines if (target := child.attrs.get("href") or child.attrs.get("src"))]


def anchors(page):
    """Of headings, as GitHub spells them."""
    tokens = _tokens(page)
    headings = (tokens[at + 1] for at, token in enumerate(tokens) if token.type == "heading_open")
    texts = ("".join(child.content for child in heading.children) for heading in headings)
    return {re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in texts}
