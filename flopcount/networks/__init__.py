"""Model specs as JAX functions, on one device or on a mesh."""
