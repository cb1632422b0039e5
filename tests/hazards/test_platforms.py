"""Windows, as far as Linux can imitate it, and green threads."""

import pytest

from tests.hazards.children import program
from tests.support.tls import tls_server

WITHOUT_POSIX = "import tests.hazards.without_posix\n"
EVENTLET = "import warnings; warnings.simplefilter('ignore'); import eventlet; eventlet.monkey_patch()\n"
GEVENT = "from gevent import monkey; monkey.patch_all()\n"

# A wait for a push, renewal, and more bytes than a socket takes at once.
WORK = """
    async def main():
        first, second = connect(sys.argv[1], ttl=1), connect(sys.argv[1], ttl=1)
        await first.lock("job", max_hold=0.2).acquire()
        async with second.lock("job", wait=10) as lease:
            value = b"x" * 8_000_000
            say((await lease.execute(("SET", "k", value), ("STRLEN", "k")))[1])
            await sleep(1.2)
            say(lease.valid)
        say(await first.lock("job").locked())
        await first.aclose()
        await second.aclose()

    run(main)
"""


@pytest.fixture(params=["plain", "tls"])
def url(request, server):
    if request.param == "plain":
        yield server.url
    else:
        with tls_server() as secure:
            yield secure.url


@pytest.mark.parametrize(
    ("start", "face"),
    [(WITHOUT_POSIX, "blocking"), (WITHOUT_POSIX, "asyncio"), (EVENTLET, "blocking"), (GEVENT, "blocking")],
    ids=["no posix", "proactor", "eventlet", "gevent"],
)
async def test_locks_work(python, url, start, face):
    child = python("-c", start + program(face, WORK), url)
    assert await child.finish() == ["8000000", "True", "False"]
    assert "Traceback" not in child.stderr


async def test_a_lease_moves_from_one_proactor_loop_to_the_next_and_leaves_no_thread(python):
    source = """
        import threading
        locks = connect()
        lease = asyncio.run(locks.lock("job").acquire())

        async def main():
            await lease.release()
            say(await locks.lock("job").locked())
            await locks.aclose()

        run(main)
        while threading.active_count() > 1:
            time.sleep(0.01)
    """
    assert await python("-c", WITHOUT_POSIX + program("asyncio", source)).finish() == ["False"]


async def test_what_needs_posix_says_so(python):
    source = """
        from click.testing import CliRunner
        from redlatch import cli, testing
        try:
            testing.server()
        except testing.ServerError as error:
            say(error)
        say(CliRunner().invoke(cli.main, ["run", "job", "true"]).output.splitlines()[-1])
        say([CliRunner().invoke(cli.main, [word]).exit_code for word in ("--help", "status")])
    """
    servers, run, others = await python("-c", WITHOUT_POSIX + program("blocking", source)).finish()
    assert "need a POSIX system" in servers and "needs a POSIX system" in run and others == "[0, 0]"


async def test_a_handlers_interrupted_error_ends_a_wait(python, rival):
    await rival.lock("job").acquire()
    source = """
        import signal

        def interrupt(*_):
            raise InterruptedError

        signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        try:
            connect().lock("job").acquire(timeout=10)
        except InterruptedError:
            say("interrupted")
    """
    assert await python("-c", program("blocking", source)).finish() == ["interrupted"]
