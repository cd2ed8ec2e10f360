# The start of every zoo model: a plain tiny network, with AdamW, on real and painted pages.
_BASE_: [../Base-DocLayNet-Sample.yaml, ../With-READ.yaml]
MODEL:
  ROI_HEADS:
    NMS_THRESH_TEST: 0.5
GRAPHKD:
  BACKBONE:
    TIMM_NAME: mobilenetv4_conv_small.e2400_r224_in1k
  HEADS:
    SHARPEN: False
  SYNTHETIC:
    UNTIL: 0.75
SOLVER:
  MAX_ITER: 6000
TEST:
  EVAL_PERIOD: 1000
OUTPUT_DIR: output/zoo/first_cycle
