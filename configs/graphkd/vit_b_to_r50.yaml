_BASE_: ../baselines/r50.yaml
GRAPHKD:
  TEACHER:
    CONFIG: configs/teachers/vit_b.yaml
    WEIGHTS: output/teachers/vit_b/model_best.pth
  LOSS:
    # The paper reports that the graph alone fails across architectures.
    FEATURE_WEIGHT: 1.0
OUTPUT_DIR: output/graphkd/vit_b_to_r50
