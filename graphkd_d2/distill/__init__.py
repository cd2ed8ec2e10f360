"""GraphKD as plain functions on tensors."""
