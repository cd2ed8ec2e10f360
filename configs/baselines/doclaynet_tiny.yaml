_BASE_: ../Base-DocLayNet-Sample.yaml
GRAPHKD:
  BACKBONE:
    TIMM_NAME: mobilenetv4_conv_small.e2400_r224_in1k
SOLVER:
  MAX_ITER: 4000
OUTPUT_DIR: output/baselines/doclaynet_tiny
