"""The nodes of one run: when each may start, and how its attempts are followed to their end."""
