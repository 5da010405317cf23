"""Defines the resources as pydantic models, from which the CRDs and the field reference are generated."""
