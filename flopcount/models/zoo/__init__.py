"""The families of models that have names, one to a module."""
