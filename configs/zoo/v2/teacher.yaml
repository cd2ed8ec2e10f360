# The first teacher's network, for an hour of one CPU thread. tools/start_teacher.py writes the
# weights that it starts from.
_BASE_: [Pages.yaml, ../../Small.yaml]
MODEL:
  WEIGHTS: output/zoo/v2/start.pth
  ROI_BOX_CASCADE_HEAD:
    IOUS: [0.5, 0.6, 0.7]
DATALOADER:
  NUM_WORKERS: 0
GRAPHKD:
  INPUT:
    TONE_PROBABILITY: 0.2
  SYNTHETIC:
    RATIO: 0.15
  SOLVER:
    MINUTES: 60.0
SOLVER:
  IMS_PER_BATCH: 4
  BASE_LR: 0.0005
  WEIGHT_DECAY: 0.05
  WARMUP_ITERS: 20
  CHECKPOINT_PERIOD: 300
SEED: 11
OUTPUT_DIR: output/zoo/v2/teacher
