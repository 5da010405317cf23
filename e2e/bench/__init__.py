"""The benchmark. `python -m e2e.bench --help` lists its options; README.md has the method."""
