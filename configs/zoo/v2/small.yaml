# The teacher without its third box stage, and distilled from it.
_BASE_: teacher.yaml
MODEL:
  WEIGHTS: doclaynet_teacher_v2
  ROI_BOX_CASCADE_HEAD:
    IOUS: [0.5, 0.6]
GRAPHKD:
  TEACHER:
    MODEL: doclaynet_teacher_v2
  SOLVER:
    MINUTES: 12.0
SOLVER:
  BASE_LR: 0.0002
SEED: 13
OUTPUT_DIR: output/zoo/v2/small
