"""Runs inside a node's pod: fetches what it consumes, collects what it leaves, or acts on a Kubernetes object."""
