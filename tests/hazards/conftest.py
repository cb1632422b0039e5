import asyncio
import inspect
import itertools

import pytest

import redlatch.asyncio
from tests.hazards.children import Child, program
from tests.hazards.faces import Threaded
from tests.support.proxy import Proxy


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None

    async def run():
        try:
            async with asyncio.timeout(60):
                await test(**{name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters})
        finally:
            for client in pyfuncitem.funcargs.get("opened", ()):
                await client.aclose()

    asyncio.run(run())
    return True


@pytest.fixture(params=["blocking", "asyncio"])
def face(request):
    return request.param


@pytest.fixture
def opened():
    """Clients to close before the test's event loop ends."""
    return []


@pytest.fixture
def open_on(opened):
    def make(face, target, **options):
        options = {"grace": 0} | options
        if face == "blocking":
            opened.append(Threaded(redlatch.connect(target, **options)))
        else:
            opened.append(redlatch.asyncio.connect(target, **options))
        return opened[-1]

    return make


@pytest.fixture
def client(open_on, face):
    """Makes clients of each face in turn. Both are awaited."""
    return lambda target, **options: open_on(face, target, **options)


@pytest.fixture
def rival(open_on, server):
    """An asyncio client that no fault touches."""
    return open_on("asyncio", server.url)


@pytest.fixture
def proxy(server):
    with Proxy(server) as started:
        yield started


@pytest.fixture
def admin(server):
    with server.redis() as connection:
        yield connection


@pytest.fixture
def python(server, tmp_path):
    """Starts Python with these arguments and the server in its environment."""
    children, numbers = [], itertools.count()

    def start(*arguments):
        children.append(Child(arguments, server.url, tmp_path / f"child-{next(numbers)}"))
        return children[-1]

    yield start
    for child in children:
        child.close()


@pytest.fixture
def spawn(python, face):
    """Starts a program on each face in turn: see `children.program`."""
    return lambda source, *flags: python(*flags, "-c", program(face, source))
