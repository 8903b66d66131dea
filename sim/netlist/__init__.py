"""Gateware as word-level graphs, one for each distinct module."""
