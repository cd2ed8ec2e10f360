_BASE_: ../baselines/doclaynet_tiny.yaml
GRAPHKD:
  TEACHER:
    MODEL: doclaynet_teacher_v1
OUTPUT_DIR: output/graphkd/doclaynet_tiny
