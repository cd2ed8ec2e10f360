# A teacher that is not of our design: Detectron2's Faster R-CNN R50-FPN, on a GPU. It has no
# teacher itself, so GraphKDRCNN only supplies the ImageNet weights.
_BASE_: ../Stock-R50-FPN.yaml
MODEL:
  META_ARCHITECTURE: GraphKDRCNN
  RESNETS:
    STRIDE_IN_1X1: False
  ANCHOR_GENERATOR:
    ASPECT_RATIOS: [[0.04, 0.12, 0.35, 1.0]]
DATASETS:
  TRAIN: [doclaynet_sample_train]
  TEST: [doclaynet_sample_dev]
DATALOADER:
  NUM_WORKERS: 1
  SAMPLER_TRAIN: RepeatFactorTrainingSampler
  REPEAT_THRESHOLD: 0.25
GRAPHKD:
  BACKBONE:
    TIMM_NAME: resnet50.a1_in1k
  SOLVER:
    MINUTES: 4.0
INPUT:
  RANDOM_FLIP: none
SOLVER:
  IMS_PER_BATCH: 4
  BASE_LR: 0.0002
  WEIGHT_DECAY: 0.05
  LR_SCHEDULER_NAME: WarmupCosineLR
  WARMUP_ITERS: 100
SEED: 1
OUTPUT_DIR: output/teachers/stock_r50
