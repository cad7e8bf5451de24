"""`count`: what a model or a function costs."""
