"""`bench` and `profile`: targets become benchmarks, and each is timed against its limits."""
