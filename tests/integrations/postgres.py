"""A throwaway PostgreSQL on loopback."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.support.waiting import until


def _programs():
    """Debian keeps them off PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    assert found, "this test needs PostgreSQL's initdb and postgres: see .ci/run"
    return Path(found).resolve().parent


def _unprivileged(directory):
    """Arguments for subprocess: PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    os.chown(directory, nobody.pw_uid, nobody.pw_gid)
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


@contextmanager
def postgres():
    """Gives an entry for Django's DATABASES."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="redlatch-postgres-") as directory:
        programs, launch = _programs(), {"cwd": directory, **_unprivileged(directory)}
        setup = "-D data -U shop --auth trust --no-sync --no-locale -E UTF8"
        subprocess.run([programs / "initdb", *setup.split()], check=True, stdout=subprocess.DEVNULL, **launch)
        options = f"-D data -h 127.0.0.1 -p {port} -c unix_socket_directories= -c fsync=off"
        with subprocess.Popen([programs / "postgres", *options.split()], **launch) as process:
            try:
                ready = [
                    programs / "pg_isready",
                    "-q",
                    "-h",
                    "127.0.0.1",
                    "-p",
                    str(port),
                    "-U",
                    "shop",
                    "-d",
                    "postgres",
                ]
                until(lambda: process.poll() is not None or subprocess.run(ready).returncode == 0, 60)
                assert process.poll() is None, "PostgreSQL stopped while starting"
                yield {
                    "ENGINE": "django.db.backends.postgresql",
                    "HOST": "127.0.0.1",
                    "PORT": port,
                    "USER": "shop",
                    "NAME": "postgres",
                }
            finally:
                process.send_signal(signal.SIGQUIT)


def session(database):
    where = {"host": database["HOST"], "port": database["PORT"], "user": database["USER"], "dbname": database["NAME"]}
    return psycopg.connect(**where, autocommit=True)
