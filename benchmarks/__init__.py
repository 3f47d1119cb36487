"""spanwatch beside its peers: `python -m benchmarks --help`. They need Linux."""
