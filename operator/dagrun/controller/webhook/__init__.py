"""The validating admission webhook and its certificate."""
