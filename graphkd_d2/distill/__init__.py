"""GraphKD: the graph and its losses, the frozen teacher, and the R-CNN that learns from it."""
