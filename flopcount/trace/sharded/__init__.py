"""From a sharded function to the program of one device, as XLA partitions it."""
