_BASE_: ../Base-Paper.yaml
GRAPHKD:
  BACKBONE:
    TIMM_NAME: mobilenetv2_100.ra_in1k
  HEADS:
    GCN: True
OUTPUT_DIR: output/baselines/mobilenetv2
