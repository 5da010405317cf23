"""Manages a run as a whole: its lifecycle, edits, suspend and cancel, requests, keys and outcome."""
