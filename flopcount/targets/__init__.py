"""From what the user typed to one interface, be it a model or a function."""
