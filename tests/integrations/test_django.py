"""The Django clients and `manage.py locked`, in the example project."""

from contextlib import ExitStack

import pytest

from tests.integrations.processes import APPS, EXAMPLES, finished, python
from tests.support.waiting import until

SITE = EXAMPLES / "django_site"


@pytest.fixture
def manage(server, tmp_path):
    def start(command, settings="settings"):
        arguments = SITE / "manage.py", *command.split()
        return stack.enter_context(
            python(server, *arguments, cwd=tmp_path, path=[APPS], DJANGO_SETTINGS_MODULE=settings)
        )

    with ExitStack() as stack:
        yield start


@pytest.fixture
def locks(connect, server):
    return connect(server.url, prefix="shop:lock:")


@pytest.mark.parametrize("check", ["views", "settings", "command"])
def test_inside_the_project(check, server, tmp_path):
    script = APPS / "django_checks.py"
    with python(server, script, check, cwd=tmp_path, path=[SITE], DJANGO_SETTINGS_MODULE="settings") as process:
        finished(process)


def test_hosts_that_start_together_migrate_once_and_all_wait_for_it(manage, locks):
    with locks.lock("manage:migrate"):
        hosts = [manage("locked migrate --noinput") for _ in range(3)]
        until(lambda: len(locks.status("manage:migrate").waiters) == 3, 60)
    outputs = [finished(host) for host in hosts]
    assert sum("Applying auth.0001_initial... OK" in output for output in outputs) == 1
    assert sum("No migrations to apply" in output for output in outputs) == 2


def test_the_commands_own_options_and_status_pass_through(manage, locks):
    finished(manage("locked shell --no-startup -c exit(7)"), status=7)
    assert not locks.status("manage:shell").locked


def test_the_command_has_a_grace_of_its_own(manage):
    assert "has just started" in finished(manage("locked --grace 600 --wait 0 check"), status=69)
    assert "no issues" in finished(manage("locked --wait 0 check"))


def test_an_outage_is_not_skipped(manage, server):
    server.kill()
    assert "no issues" not in finished(manage("locked --skip check"), status=69)


def test_a_lost_lease_stops_the_command(manage, locks):
    process = manage("locked hang", settings="django_settings")
    assert process.stdout.readline() == "hanging\n"
    assert locks.force_release("manage:hang")
    assert "Stopping hang" in finished(process, status=76)
