"""Translates between Kubernetes objects and the engine: objects into facts, and effects into API calls."""
