"""Runs the operator: Kopf handlers, one loop per namespace, and the tasks that carry out the engine's decisions."""
