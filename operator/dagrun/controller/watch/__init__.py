"""Watches the cluster through Kopf."""
