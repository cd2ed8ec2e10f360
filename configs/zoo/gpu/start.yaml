# The students' starting point: the first teacher, whose body they share, on the new pages.
_BASE_: [../v2/Pages.yaml, ../../Small.yaml]
MODEL:
  WEIGHTS: doclaynet_teacher_v1
GRAPHKD:
  SOLVER:
    MINUTES: 11.0
SOLVER:
  BASE_LR: 0.002
SEED: 12
OUTPUT_DIR: output/zoo/gpu/start
