_BASE_: ../baselines/r50.yaml
GRAPHKD:
  TEACHER:
    CONFIG: configs/teachers/r101.yaml
    WEIGHTS: output/teachers/r101/model_best.pth
OUTPUT_DIR: output/graphkd/r101_to_r50
