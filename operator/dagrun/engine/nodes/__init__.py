"""Decides when each node of a run may start, and follows its attempts to their end."""
