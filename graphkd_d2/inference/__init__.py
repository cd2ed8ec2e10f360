"""Pages in, blocks out."""
