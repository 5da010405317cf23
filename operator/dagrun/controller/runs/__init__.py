"""Runs one loop for each namespace, and the tasks that load runs, create Jobs and write statuses."""
