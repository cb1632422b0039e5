"""A newcomer's first minutes: install into a clean environment, run the demo, run the README's example."""

import os
import subprocess
import sys
import zipfile

import pytest

from tests.docs.pages import ROOT, python_blocks

pytestmark = [pytest.mark.extended, pytest.mark.timeout(600)]

UV = sys.executable, "-m", "uv"


def run(*command, cwd, **variables):
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    done = subprocess.run(command, cwd=cwd, env=environment | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(directory):
    """Built from the source archive, so that a file missing from either is noticed."""
    run(*UV, "build", "--python", sys.executable, "--out-dir", directory, ROOT, cwd=directory)
    [built] = directory.glob("*.whl")
    source = ROOT / "src"
    expected = {str(path.relative_to(source)) for kind in ("*.py", "*.lua", "py.typed") for path in source.rglob(kind)}
    with zipfile.ZipFile(built) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected
    assert "redlatch/py.typed" in expected and any(name.endswith(".lua") for name in expected)
    return built.as_uri()


def git_url(directory):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_a_clean_install(source, server, tmp_path):
    url, programs = source(tmp_path), tmp_path / "venv" / "bin"
    python = programs / "python"
    run(*UV, "venv", "--python", sys.executable, "venv", cwd=tmp_path)

    run(*UV, "pip", "install", "--python", python, f"redlatch @ {url}", cwd=tmp_path)
    assert run(python, "-c", "import redlatch; print(redlatch.__file__)", cwd=tmp_path).startswith(str(tmp_path))
    example = python_blocks(ROOT / "README.md")[0].code
    run(python, "-c", example, cwd=tmp_path, REDLATCH_URL=server.url, REDLATCH_GRACE="0")

    run(*UV, "pip", "install", "--python", python, f"redlatch[embedded,pytest] @ {url}", cwd=tmp_path)
    assert run(programs / "redlatch", "demo", cwd=tmp_path).strip()
    (tmp_path / "test_plugin.py").write_text("def test(redlatch_server):\n    assert redlatch_server.live\n")
    assert "1 passed" in run(programs / "pytest", "test_plugin.py", cwd=tmp_path)
