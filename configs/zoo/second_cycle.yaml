# The same schedule again, on harder painted pages.
_BASE_: [first_cycle.yaml, ../With-Ornate-READ.yaml]
MODEL:
  WEIGHTS: output/zoo/first_cycle/model_final.pth
SEED: 2
OUTPUT_DIR: output/zoo/second_cycle
