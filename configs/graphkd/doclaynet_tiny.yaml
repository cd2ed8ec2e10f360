_BASE_: ../baselines/doclaynet_tiny.yaml
GRAPHKD:
  BACKBONE:
    FROM_TEACHER: True
  TEACHER:
    MODEL: doclaynet_teacher
OUTPUT_DIR: output/graphkd/doclaynet_tiny
