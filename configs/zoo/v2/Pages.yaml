# The labelled and painted pages that the recipes in this folder share.
_BASE_: [../../baselines/doclaynet_tiny.yaml, ../../With-Ornate-READ.yaml]
MODEL:
  RPN:
    NMS_THRESH: 0.7
DATASETS:
  # A set that is listed twice is drawn twice as often.
  TRAIN:
    - doclaynet_sample_train
    - doclaynet_sample_train
    - doclaynet_sample_train
    - $DETECTRON2_DATASETS/doclaynet/pictures.json
    - $DETECTRON2_DATASETS/doclaynet/pictures.json
    - $DETECTRON2_DATASETS/reviewed/train.json
    - $DETECTRON2_DATASETS/reviewed/patents.json
    - $DETECTRON2_DATASETS/reviewed/train_2.json
    - $DETECTRON2_DATASETS/reviewed/train_3.json
  TEST: [doclaynet_sample_dev, $DETECTRON2_DATASETS/reviewed/dev.json]
DATALOADER:
  NUM_WORKERS: 2
  REPEAT_THRESHOLD: 0.15
GRAPHKD:
  INPUT:
    # DocLayNet's own images are stretched square.
    STRETCH_JITTER: 1.35
    SCALE_JITTER: 1.25
    TONE_PROBABILITY: 0.35
  SYNTHETIC:
    MODEL: read_doclaynet_v2
    RATIO: 0.25
    UNUSUAL_SHARE: 0.5
SOLVER:
  IMS_PER_BATCH: 16
  WEIGHT_DECAY: 0.1
  CHECKPOINT_PERIOD: 2500
TEST:
  EVAL_PERIOD: 0
