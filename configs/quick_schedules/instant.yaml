# A few steps on small pages, with nothing downloaded: checks an installation, learns nothing.
_BASE_: ../graphkd/synthetic_tiny.yaml
DATASETS:
  TRAIN: [read_doclaynet_val]
INPUT:
  MIN_SIZE_TRAIN: [128]
  MIN_SIZE_TEST: 128
GRAPHKD:
  BACKBONE:
    PRETRAINED: False
    FROM_TEACHER: False
SOLVER:
  IMS_PER_BATCH: 2
  MAX_ITER: 4
  WARMUP_ITERS: 1
OUTPUT_DIR: output/quick_schedules/instant
