"""The connection to the API server, plain calls, and the objects that both the operator and its clients read."""
