"""Evidence for the safety promises: a fault harness and a model. Run `python -m chaos --help`."""
