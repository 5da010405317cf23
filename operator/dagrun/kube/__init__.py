"""Connects to the API server, makes calls to it, and handles the objects that the operator and its clients share."""
