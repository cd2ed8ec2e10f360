_BASE_: ../Base-Paper.yaml
GRAPHKD:
  BACKBONE:
    TIMM_NAME: resnet50.a1_in1k
  HEADS:
    GCN: True
OUTPUT_DIR: output/baselines/r50
