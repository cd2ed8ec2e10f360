_BASE_: ../baselines/doclaynet_tiny.yaml
GRAPHKD:
  BACKBONE:
    FROM_TEACHER: True
  TEACHER:
    MODEL: doclaynet_teacher_v1
  # Twelve times the paper's weights for the graph: see docs/benchmarks.md.
  LOSS:
    NONTEXT_WEIGHT: 3.6
    TEXT_WEIGHT: 12.0
    EDGE_WEIGHT: 3.6
    LOGIT_WEIGHT: 1.0
    FEATURE_WEIGHT: 12.0
OUTPUT_DIR: output/graphkd/doclaynet_tiny
