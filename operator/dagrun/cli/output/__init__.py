"""Formats what the commands print: tables, reports, live progress and drawings."""
