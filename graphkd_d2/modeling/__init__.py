"""Detectron2 components: backbone, heads, teacher and the meta-architecture."""
