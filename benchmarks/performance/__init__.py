"""Speed, memory and failure benchmarks. `docs/performance.md` gives the commands."""
