"""Getting a command to a primary: one server, Sentinel or Cluster."""
