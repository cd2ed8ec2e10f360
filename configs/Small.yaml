# Makes the tiny network the small one. List it after the tiny base.
INPUT:
  MIN_SIZE_TRAIN: [800]
  MAX_SIZE_TRAIN: 896
  MIN_SIZE_TEST: 800
  MAX_SIZE_TEST: 896
GRAPHKD:
  BACKBONE:
    CONTEXT_LAYERS: 4
