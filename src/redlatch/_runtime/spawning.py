"""Starting a thread from anywhere."""

import _thread
import threading
from collections.abc import Callable


def spawn(name: str, work: Callable[[], object]) -> bool:
    """Start a daemon thread. False where none can be had, as inside `atexit` on Python 3.12."""

    def start() -> None:
        try:
            threading.Thread(target=work, name=name, daemon=True).start()
        except RuntimeError:
            work()

    try:
        # At one remove, because an exception from a signal handler can wreck Thread.start half way.
        _thread.start_new_thread(start, ())
    except RuntimeError:
        return False
    return True
