"""The host's side of a linked engine: its driver, and the simulated bus and board."""
