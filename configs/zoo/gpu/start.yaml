# The students' starting point: the zoo's teacher, whose body they share, trained on.
_BASE_: [../v2/Pages.yaml, ../../Small.yaml]
MODEL:
  WEIGHTS: doclaynet_teacher_v2
GRAPHKD:
  SOLVER:
    MINUTES: 11.0
SOLVER:
  BASE_LR: 0.002
SEED: 12
OUTPUT_DIR: output/zoo/gpu/start
