"""Where locks are kept: a package for each kind of server."""
