"""Reads and writes object stores, for the operator, the command and the helper in a pod."""
