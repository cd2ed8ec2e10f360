# The small model keeps the teacher's pages and attention, and has two stages.
_BASE_: [tiny.yaml, ../Small.yaml]
SOLVER:
  BASE_LR: 0.0004
  MAX_ITER: 700
OUTPUT_DIR: output/zoo/small
