"""Elects a leader, and does the operator's work while it holds the Lease."""
