"""The pytest plugin, found through its entry point by a pytest of its own."""

import shutil

from tests.integrations.processes import APPS, EXAMPLES, finished, python


def run_pytest(server, directory):
    arguments = "-m", "pytest", "-q", "-W", "error", "-p", "redlatch"
    with python(server, *arguments, cwd=directory, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1") as process:
        return finished(process)


def test_the_example(server, tmp_path):
    shutil.copytree(EXAMPLES / "pytest_app", tmp_path / "pytest_app", ignore=shutil.ignore_patterns("__pycache__"))
    assert "3 passed" in run_pytest(server, tmp_path)


def test_isolation_and_loss(server, tmp_path):
    shutil.copy(APPS / "plugin_checks.py", tmp_path / "test_checks.py")
    with server.redis() as developers:
        developers.set("precious", 1)
        assert "10 passed" in run_pytest(server, tmp_path)
        assert developers.exists("precious")


def test_a_run_that_does_not_use_it_imports_nothing(server, tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import sys\n\ndef test_other():\n    assert not {'redlatch', 'redis'} & sys.modules.keys()\n"
    )
    assert "1 passed" in run_pytest(server, tmp_path)
