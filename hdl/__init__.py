"""Parameters and gateware. `design` and `errors` can be imported without Amaranth."""
