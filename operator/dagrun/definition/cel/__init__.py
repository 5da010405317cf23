"""Compiles CEL expressions, and evaluates them within a budget."""
