"""The engine: the core with a scratchpad, transfers, a sequencer and an output stage, on AXI4."""
