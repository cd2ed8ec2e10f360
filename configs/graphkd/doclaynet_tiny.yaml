_BASE_: ../baselines/doclaynet_tiny.yaml
GRAPHKD:
  BACKBONE:
    FROM_TEACHER: True
  TEACHER:
    # This version has the student's timm body, so the student starts from it and nothing is
    # downloaded. Under a teacher with another body, it starts from ImageNet's weights.
    MODEL: doclaynet_teacher_v2
OUTPUT_DIR: output/graphkd/doclaynet_tiny
