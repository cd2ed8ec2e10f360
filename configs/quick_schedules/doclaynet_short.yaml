# The schedule on which settings and scripts are compared.
_BASE_: ../graphkd/doclaynet_tiny.yaml
SOLVER:
  MAX_ITER: 1000
GRAPHKD:
  BACKBONE:
    FROM_TEACHER: False
  TEACHER:
    MODEL: doclaynet_teacher_v1
  SOLVER:
    WEIGHT_AVERAGE: 0.0
OUTPUT_DIR: output/quick_schedules/doclaynet_short
