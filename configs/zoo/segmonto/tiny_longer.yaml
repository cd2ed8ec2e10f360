# The student goes on alone, since it is about as good as its teacher, which would halve its speed.
_BASE_: tiny.yaml
MODEL:
  WEIGHTS: output/zoo/segmonto/tiny/model_best.pth
GRAPHKD:
  TEACHER:
    MODEL: ""
  SOLVER:
    MINUTES: 110.0
SOLVER:
  BASE_LR: 0.0012
SEED: 23
OUTPUT_DIR: output/zoo/segmonto/tiny_longer
