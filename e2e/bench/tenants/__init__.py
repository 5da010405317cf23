"""Puts one tenant's load on the operator, and measures what that does to everyone else. See ../README.md."""
