# The student starts as its teacher's first layers and stages, and is distilled from it.
_BASE_: Pages.yaml
MODEL:
  WEIGHTS: segmonto_teacher_v1
INPUT:
  MIN_SIZE_TRAIN: [608]
  MAX_SIZE_TRAIN: 768
  MIN_SIZE_TEST: 608
  MAX_SIZE_TEST: 768
GRAPHKD:
  TEACHER:
    MODEL: segmonto_teacher_v1
  SOLVER:
    MINUTES: 10.0
SOLVER:
  BASE_LR: 0.0008
  WARMUP_ITERS: 20
SEED: 22
OUTPUT_DIR: output/zoo/segmonto/tiny
