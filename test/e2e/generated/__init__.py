"""Random modules made of registered operators, and the shrinking of those that fail."""
