_BASE_: ../Base-Paper.yaml
GRAPHKD:
  BACKBONE:
    TIMM_NAME: efficientnet_b0.ra_in1k
  HEADS:
    GCN: True
OUTPUT_DIR: output/baselines/efficientnet_b0
