# The tiny model on smaller pages and with one layer of attention, for 55 minutes of one CPU thread.
_BASE_: [tiny.yaml, ../../Nano.yaml]
MODEL:
  WEIGHTS: doclaynet_tiny_v2
GRAPHKD:
  SYNTHETIC:
    RATIO: 0.15
  SOLVER:
    MINUTES: 55.0
SOLVER:
  IMS_PER_BATCH: 8
  BASE_LR: 0.0012
  WARMUP_ITERS: 30
SEED: 15
OUTPUT_DIR: output/zoo/v2/nano
