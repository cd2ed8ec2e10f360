# The small model is the starting network itself, distilled from the teacher, which also labels
# the unlabelled pages.
_BASE_: start.yaml
MODEL:
  WEIGHTS: output/zoo/gpu/start/model_final.pth
DATALOADER:
  NUM_WORKERS: 3
GRAPHKD:
  TEACHER:
    CONFIG: configs/zoo/gpu/teacher.yaml
    WEIGHTS: output/zoo/gpu/teacher/model_best.pth
  SYNTHETIC:
    RATIO: 0.2
  UNLABELLED:
    PAGES: [$DETECTRON2_DATASETS/reviewed/unlabelled]
    RATIO: 0.3
  SOLVER:
    MINUTES: 10.0
SOLVER:
  BASE_LR: 0.0015
SEED: 13
OUTPUT_DIR: output/zoo/gpu/small
