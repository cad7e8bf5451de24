"""Pallas kernels: which of their blocks run, what they move, and what a model is credited with."""
