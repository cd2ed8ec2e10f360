"""Datasets, and the mapper that turns their records into tensors."""
