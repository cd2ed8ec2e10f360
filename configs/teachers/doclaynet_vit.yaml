# A plain transformer that trains on one core in under two hours. Smaller pages halve its cost.
_BASE_: ../Base-DocLayNet-Sample.yaml
MODEL:
  PIXEL_MEAN: [127.5, 127.5, 127.5]
  PIXEL_STD: [127.5, 127.5, 127.5]
INPUT:
  MIN_SIZE_TRAIN: [480]
  MAX_SIZE_TRAIN: 560
  MIN_SIZE_TEST: 480
  MAX_SIZE_TEST: 560
GRAPHKD:
  BACKBONE:
    TIMM_NAME: vit_tiny_patch16_224.augreg_in21k_ft_in1k
  SOLVER:
    MUON: True
SOLVER:
  MAX_ITER: 2400
TEST:
  EVAL_PERIOD: 800
OUTPUT_DIR: output/teachers/doclaynet_vit
