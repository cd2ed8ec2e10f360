# A recipe for a GPU that we have not trained: a ConvNeXt from ImageNet, under the pyramid of the
# small model and a third box stage. After it come start.yaml, and then the three students.
_BASE_: [../v2/Pages.yaml, ../../Small.yaml]
MODEL:
  ROI_BOX_CASCADE_HEAD:
    IOUS: [0.5, 0.6, 0.7]
DATALOADER:
  NUM_WORKERS: 6
GRAPHKD:
  BACKBONE:
    TIMM_NAME: convnext_pico.d1_in1k
  SOLVER:
    MINUTES: 10.0
SOLVER:
  BASE_LR: 0.001
  WARMUP_ITERS: 200
TEST:
  EVAL_PERIOD: 2000
SEED: 11
OUTPUT_DIR: output/zoo/gpu/teacher
