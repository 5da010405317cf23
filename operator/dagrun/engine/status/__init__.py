"""What the engine's state looks like in the status of a DagRun and of a DagQuota."""
