"""What the commands print: tables, reports, live progress and drawings."""
