"""Merges templates and defaults into the nodes, and checks the rules that a valid definition keeps."""
