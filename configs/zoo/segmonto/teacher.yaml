# The first DocLayNet teacher's network, on larger pages, since half of the zones are small.
_BASE_: Pages.yaml
MODEL:
  WEIGHTS: doclaynet_teacher_v1
  ROI_BOX_CASCADE_HEAD:
    IOUS: [0.5, 0.6, 0.7]
INPUT:
  MIN_SIZE_TRAIN: [800]
  MAX_SIZE_TRAIN: 1024
  MIN_SIZE_TEST: 800
  MAX_SIZE_TEST: 1024
GRAPHKD:
  BACKBONE:
    CONTEXT_LAYERS: 4
  SOLVER:
    MINUTES: 85.0
SOLVER:
  BASE_LR: 0.0015
SEED: 21
OUTPUT_DIR: output/zoo/segmonto/teacher
