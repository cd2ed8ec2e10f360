_BASE_: ../baselines/r50.yaml
GRAPHKD:
  TEACHER:
    CONFIG: configs/teachers/vit_b.yaml
    WEIGHTS: output/teachers/vit_b/model_best.pth
  LOSS:
    # The graph alone fails across architectures in the paper.
    FEATURE_WEIGHT: 1.0
OUTPUT_DIR: output/graphkd/vit_b_to_r50
