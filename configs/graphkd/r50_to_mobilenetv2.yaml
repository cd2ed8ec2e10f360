_BASE_: ../baselines/mobilenetv2.yaml
GRAPHKD:
  TEACHER:
    CONFIG: configs/teachers/r50.yaml
    WEIGHTS: output/teachers/r50/model_best.pth
OUTPUT_DIR: output/graphkd/r50_to_mobilenetv2
