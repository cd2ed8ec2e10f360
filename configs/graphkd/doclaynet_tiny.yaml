_BASE_: ../baselines/doclaynet_tiny.yaml
GRAPHKD:
  BACKBONE:
    FROM_TEACHER: True
  TEACHER:
    MODEL: doclaynet_teacher_v1
OUTPUT_DIR: output/graphkd/doclaynet_tiny
