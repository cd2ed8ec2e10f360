_BASE_: ../Base-Paper.yaml
GRAPHKD:
  BACKBONE:
    TIMM_NAME: resnet50.a1_in1k
OUTPUT_DIR: output/teachers/r50
