"""Compiling for GPUs and TPUs that aren't here, and reading what the compiler made."""
