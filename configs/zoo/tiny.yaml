# The tiny model starts as the teacher's first layers and stages, and is distilled from it.
_BASE_: [../baselines/doclaynet_tiny.yaml, ../With-Ornate-READ.yaml, ../Light-Losses.yaml]
MODEL:
  WEIGHTS: doclaynet_teacher_v1
GRAPHKD:
  TEACHER:
    MODEL: doclaynet_teacher_v1
  INPUT:
    STRETCH_JITTER: 1.35
  SYNTHETIC:
    UNTIL: 0.9
  UNLABELLED:
    # Any varied pages; ours are 740 of olmOCR-bench.
    PAGES: [$DETECTRON2_DATASETS/unlabelled]
    RATIO: 0.25
SOLVER:
  IMS_PER_BATCH: 8
  BASE_LR: 0.001
  WARMUP_ITERS: 50
  MAX_ITER: 1600
TEST:
  EVAL_PERIOD: 800
SEED: 4
OUTPUT_DIR: output/zoo/tiny
