"""Implements the dashboard: a server on loopback that acts with the caller's kubeconfig, and its page."""
