"""Pages of boxes, and the images and files that they come from. Nothing here is about READ."""
