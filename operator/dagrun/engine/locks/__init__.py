"""Decides who holds the locks of a namespace, who is replaced, and who waits in a deadlock."""
