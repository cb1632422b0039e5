"""Leases, waiting, renewal and recipes. No sockets, threads or event loops."""
