"""The `fastnorm bench` command, and the workloads that it shares with the other benchmarks."""
