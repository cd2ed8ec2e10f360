# A fast student of any Detectron2 R-CNN, from pages without labels. See docs/training.md.
_BASE_: ../baselines/doclaynet_tiny.yaml
MODEL:
  WEIGHTS: doclaynet_tiny
DATASETS:
  TRAIN: []
  TEST: []
GRAPHKD:
  TEACHER:
    MODEL: doclaynet_teacher
  # A slow teacher looks at each page once, and not at every step.
  LOSS:
    NONTEXT_WEIGHT: 0.0
    TEXT_WEIGHT: 0.0
    EDGE_WEIGHT: 0.0
    LOGIT_WEIGHT: 0.0
    FEATURE_WEIGHT: 0.0
OUTPUT_DIR: output/graphkd/unlabelled_tiny
