"""Turns a user's YAML, JSON and flow files into Kubernetes objects. The entry point is `files.load`."""
