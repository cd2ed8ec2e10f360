# The first tiny model, trained on for 90 minutes of one CPU thread, without a teacher.
_BASE_: Pages.yaml
MODEL:
  WEIGHTS: doclaynet_tiny_v1
DATALOADER:
  NUM_WORKERS: 0
GRAPHKD:
  INPUT:
    TONE_PROBABILITY: 0.2
  SYNTHETIC:
    RATIO: 0.22
    UNUSUAL_SHARE: 0.65
  SOLVER:
    MINUTES: 90.0
SOLVER:
  IMS_PER_BATCH: 4
  BASE_LR: 0.0008
  WEIGHT_DECAY: 0.05
  CHECKPOINT_PERIOD: 300
TEST:
  EVAL_PERIOD: 0
SEED: 14
OUTPUT_DIR: output/zoo/v2/tiny
