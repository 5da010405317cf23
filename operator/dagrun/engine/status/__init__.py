"""Renders the engine's state as the status of a DagRun and of a DagQuota."""
