"""Holds the grammar of the flow language, and its parser."""
