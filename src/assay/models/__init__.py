"""Wire formats of model services, and the models that wrap a model."""
