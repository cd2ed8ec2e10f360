# The teacher of `graphkd fit`.
_BASE_: ../teachers/doclaynet.yaml
MODEL:
  WEIGHTS: doclaynet_teacher_v1
GRAPHKD:
  SYNTHETIC:
    REGION_SHARE: 1.0
    UNTIL: 0.75
