"""Serves the validating admission webhook, and manages its certificate."""
