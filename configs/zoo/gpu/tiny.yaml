# The tiny model has smaller pages and half the attention layers.
_BASE_: small.yaml
INPUT:
  MIN_SIZE_TRAIN: [608]
  MAX_SIZE_TRAIN: 700
  MIN_SIZE_TEST: 608
  MAX_SIZE_TEST: 700
GRAPHKD:
  BACKBONE:
    CONTEXT_LAYERS: 2
SEED: 14
OUTPUT_DIR: output/zoo/gpu/tiny
