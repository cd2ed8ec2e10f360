"""Painting layouts into pages, with exact boxes and polygons."""
