# The run on which distillation and painted pages are compared: the nano network from ImageNet
# weights, on the zoo's labelled pages.
_BASE_: [../zoo/v2/Pages.yaml, ../Nano.yaml]
DATALOADER:
  NUM_WORKERS: 0
GRAPHKD:
  TEACHER:
    MODEL: doclaynet_teacher_v2
  SYNTHETIC:
    RATIO: 0.0
SOLVER:
  IMS_PER_BATCH: 8
  WARMUP_ITERS: 50
  MAX_ITER: 500
TEST:
  EVAL_PERIOD: 0
OUTPUT_DIR: output/quick_schedules/nano
