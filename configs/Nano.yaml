# Makes the tiny network the nano one. List it after the tiny base.
INPUT:
  MIN_SIZE_TRAIN: [448]
  MAX_SIZE_TRAIN: 512
  MIN_SIZE_TEST: 448
  MAX_SIZE_TEST: 512
GRAPHKD:
  BACKBONE:
    CONTEXT_LAYERS: 1
