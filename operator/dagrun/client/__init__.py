"""Reads and steers runs for the command and the dashboard, and returns typed values. Nothing here formats a screen."""
