"""Speed and quality, measured beside the peers. See docs/benchmarks.md."""
