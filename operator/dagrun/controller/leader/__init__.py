"""Leader election, and what an operator does while it holds the Lease."""
