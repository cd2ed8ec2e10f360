"""Page layouts: reading annotations, comparing layouts and generating new ones."""
