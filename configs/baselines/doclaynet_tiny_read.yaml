# The tiny student alone, on real and freshly painted pages.
_BASE_: [doclaynet_tiny.yaml, ../With-READ.yaml]
GRAPHKD:
  SYNTHETIC:
    UNTIL: 0.75
SOLVER:
  MAX_ITER: 6000
TEST:
  EVAL_PERIOD: 1000
OUTPUT_DIR: output/baselines/doclaynet_tiny_read
