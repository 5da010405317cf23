"""Implements `dagrun submit`: its options, the manifests that it sends, and the report of their outcome."""
