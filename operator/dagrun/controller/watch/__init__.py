"""The watches, which run through Kopf."""
