"""Keeps the namespace's queue: who waits in which order, what the caps allow, and what residents use."""
