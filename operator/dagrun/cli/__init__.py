"""Implements the `dagrun` command."""
