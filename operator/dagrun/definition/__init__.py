"""Turns what a user wrote into a checked, resolved definition. Nothing here needs a cluster."""
