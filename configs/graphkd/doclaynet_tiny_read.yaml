# The tiny student, distilled on real and freshly painted pages.
_BASE_: [doclaynet_tiny.yaml, ../With-READ.yaml]
OUTPUT_DIR: output/graphkd/doclaynet_tiny_read
