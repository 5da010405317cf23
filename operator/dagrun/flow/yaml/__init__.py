"""Reads and writes YAML as kubectl does, and keeps the place of each value."""
