"""The `fastnorm bench` command, and the workloads and timer that all benchmarks share."""
