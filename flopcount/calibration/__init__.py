"""`calibrate`: the time model fitted to the machine at hand, and the file that keeps it."""
