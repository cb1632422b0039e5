class ServerError(RuntimeError):
    """A test server could not be found, started or brought into the state asked for."""


class PortTaken(ServerError):
    """Another program is listening on the server's port."""
