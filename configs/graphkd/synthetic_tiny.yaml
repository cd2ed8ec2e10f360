# The tiny student on built-in pages: a few minutes on two cores, with no data of your own.
_BASE_: doclaynet_tiny.yaml
DATASETS:
  TRAIN: [read_doclaynet_train]
  TEST: [read_doclaynet_val]
SOLVER:
  MAX_ITER: 400
  WARMUP_ITERS: 30
  CHECKPOINT_PERIOD: 100
OUTPUT_DIR: output/graphkd/synthetic_tiny
