"""Records, their JSONL store, and the benchmarks that can be followed through them."""
