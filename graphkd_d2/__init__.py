"""Small, fast document-layout detectors for Detectron2 and LayoutParser."""
