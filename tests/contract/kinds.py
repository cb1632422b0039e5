"""Every kind of lock, in a form that a second one of its `opponent` conflicts with."""

from .topologies import REDLOCKS

_MAKERS = {
    "lock": lambda client, name, **options: client.lock(name, **options),
    "rlock": lambda client, name, **options: client.rlock(name, **options),
    "read": lambda client, name, **options: client.rwlock(name, **options).read,
    "write": lambda client, name, **options: client.rwlock(name, **options).write,
    "semaphore": lambda client, name, **options: client.semaphore(name, 3, permits=2, **options),
    "multi": lambda client, name, **options: client.multi([name, name + "+"], **options),
}


class Kind:
    def __init__(self, name):
        self.name = name

    def __call__(self, client, name=None, **options):
        """The lock's name is the kind's unless one is given."""
        return _MAKERS[self.name](client, name or self.name, **options)

    def opponent(self, client, name=None, **options):
        return Kind("write" if self.name == "read" else self.name)(client, name or self.name, **options)


def kinds_on(topology):
    return [Kind(name) for name in _MAKERS if not (name == "semaphore" and topology in REDLOCKS)]
