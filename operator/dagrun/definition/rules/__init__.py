"""The rules that a valid definition keeps, and the merging of templates and defaults that they apply to."""
