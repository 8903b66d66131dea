"""Turns a netlist into machine code, with the cells of each grid as SIMD lanes."""
