"""Encoders, heads, distributions and optimisers."""
