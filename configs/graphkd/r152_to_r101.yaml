_BASE_: ../baselines/r101.yaml
GRAPHKD:
  TEACHER:
    CONFIG: configs/teachers/r152.yaml
    WEIGHTS: output/teachers/r152/model_best.pth
OUTPUT_DIR: output/graphkd/r152_to_r101
