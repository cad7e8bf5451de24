"""`list`: what flopcount knows by name."""
