"""Optional integrations, each built on the public API and imported only by those who use it."""
