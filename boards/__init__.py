"""Board declarations, clocks, the self-test and the flow that builds a bitstream."""
