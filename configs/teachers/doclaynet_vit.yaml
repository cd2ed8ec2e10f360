# A plain transformer that trains on one core in under two hours.
_BASE_: ../Base-DocLayNet-Sample.yaml
MODEL:
  PIXEL_MEAN: [127.5, 127.5, 127.5]
  PIXEL_STD: [127.5, 127.5, 127.5]
GRAPHKD:
  BACKBONE:
    TIMM_NAME: vit_tiny_patch16_224.augreg_in21k_ft_in1k
  SOLVER:
    MUON: True
SOLVER:
  MAX_ITER: 2000
OUTPUT_DIR: output/teachers/doclaynet_vit
