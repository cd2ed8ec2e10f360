_BASE_: ../Base-Paper.yaml
MODEL:
  PIXEL_MEAN: [127.5, 127.5, 127.5]
  PIXEL_STD: [127.5, 127.5, 127.5]
SOLVER:
  BASE_LR: 0.0001
GRAPHKD:
  BACKBONE:
    TIMM_NAME: vit_base_patch16_224.augreg2_in21k_ft_in1k
OUTPUT_DIR: output/teachers/vit_b
