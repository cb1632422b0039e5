"""The manual's code runs, its quotations are current, and its links lead somewhere."""

import os
import subprocess
import sys
import textwrap
import time
from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import PAGES, anchors, links, python_blocks, script


def runnable(page):
    return [block for block in python_blocks(page) if not block.quotes]


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@each([page for page in PAGES if runnable(page)])
def test_python_blocks_run(page, server, tmp_path):
    program = tmp_path / f"{page.stem}_md.py"
    program.write_text(script(runnable(page)), encoding="utf-8")
    environment = os.environ | {"REDLATCH_URL": server.url, "REDLATCH_GRACE": "0"}
    run = subprocess.run([sys.executable, program], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    # Threads, callbacks and exit handlers fail without changing the exit status.
    assert "Traceback (most recent call last)" not in run.stderr, run.stderr


@pytest.mark.parametrize("age", [0, *(pytest.param(age, marks=pytest.mark.extended) for age in (3, 7))])
def test_the_readme_example_works_on_a_server_that_has_just_started(server, age):
    time.sleep(age)
    example, environment = python_blocks(PAGES[0])[0].code, os.environ | {"REDLATCH_URL": server.url}
    environment.pop("REDLATCH_GRACE", None)
    run = subprocess.run([sys.executable, "-c", example], env=environment, capture_output=True, text=True)
    assert run.stdout.strip().isdigit(), run.stderr


@each([page for page in PAGES if any(block.quotes for block in python_blocks(page))])
def test_quotations_of_examples_are_verbatim(page):
    for block in python_blocks(page):
        if block.quotes:
            quoted, source = block.code.partition("\n")[2].strip("\n"), block.quotes.read_text(encoding="utf-8")
            indented = (textwrap.indent(quoted, " " * width) for width in (0, 4, 8))
            assert quoted and any(text in source for text in indented), f"line {block.line} is not in {block.quotes}"


@each(PAGES)
def test_relative_links_resolve(page):
    broken = []
    for link in links(page):
        url = urlsplit(link)
        if url.scheme or url.netloc:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        if not target.exists() or (url.fragment and target.suffix == ".md" and url.fragment not in anchors(target)):
            broken.append(link)
    assert not broken
