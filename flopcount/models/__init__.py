"""Architectures as specs, their arithmetic and their parallelism."""
