"""Annotation files: one reader and writer for each format."""
