# The zoo's teacher. For an hour on one core, larger pages and heads buy more than a larger body.
_BASE_: ../baselines/doclaynet_tiny.yaml
MODEL:
  FPN:
    OUT_CHANNELS: 96
  ROI_BOX_HEAD:
    FC_DIM: 384
  ROI_BOX_CASCADE_HEAD:
    IOUS: [0.5, 0.6, 0.7]
INPUT:
  MIN_SIZE_TRAIN: [800]
  MAX_SIZE_TRAIN: 896
  MIN_SIZE_TEST: 800
  MAX_SIZE_TEST: 896
SOLVER:
  MAX_ITER: 5000
TEST:
  EVAL_PERIOD: 2500
OUTPUT_DIR: output/teachers/doclaynet
