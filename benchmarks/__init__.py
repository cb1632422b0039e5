"""redlatch beside its peers, on throwaway servers. See `python -m benchmarks --help`."""
