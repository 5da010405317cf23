"""Provides what the operator's process needs around its controllers: tasks, probes, metrics, logs and servers."""
