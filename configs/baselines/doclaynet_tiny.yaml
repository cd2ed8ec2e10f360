_BASE_: ../Base-DocLayNet-Sample.yaml
GRAPHKD:
  BACKBONE:
    TIMM_NAME: mobilenetv4_conv_small.e2400_r224_in1k
    CONTEXT_LAYERS: 2
  SOLVER:
    MUON: True
SOLVER:
  BASE_LR: 0.0025
  MAX_ITER: 4000
OUTPUT_DIR: output/baselines/doclaynet_tiny
