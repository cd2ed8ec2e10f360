"""The parts of the detector: backbone, proposal generator and box heads, and their weights."""
