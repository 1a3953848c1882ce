"""Draws valid calls of any registered operator from its schema, with PyTorch as the judge."""
