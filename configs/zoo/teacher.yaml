# The teacher grows out of the tiny network, whose steps cost half as much.
_BASE_: [../teachers/doclaynet.yaml, ../With-Ornate-READ.yaml]
MODEL:
  WEIGHTS: output/zoo/second_cycle/model_final.pth
GRAPHKD:
  INPUT:
    # DocLayNet's own images are stretched square.
    STRETCH_JITTER: 1.35
  SYNTHETIC:
    RATIO: 0.5
    UNTIL: 0.9
SOLVER:
  IMS_PER_BATCH: 8
  WEIGHT_DECAY: 0.1
TEST:
  EVAL_PERIOD: 1000
SEED: 3
OUTPUT_DIR: output/zoo/teacher
