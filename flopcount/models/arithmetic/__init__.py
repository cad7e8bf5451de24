"""From layer specs to a Cost, without JAX."""
