# The yardstick for training speed: Faster R-CNN R50-FPN with Detectron2's usual settings.
VERSION: 2
MODEL:
  BACKBONE:
    NAME: build_resnet_fpn_backbone
  # For timm's weights, which stand in for Detectron2's download.
  PIXEL_STD: [57.4, 57.1, 58.4]
  RESNETS:
    OUT_FEATURES: [res2, res3, res4, res5]
  FPN:
    IN_FEATURES: [res2, res3, res4, res5]
  ANCHOR_GENERATOR:
    SIZES: [[32], [64], [128], [256], [512]]
  RPN:
    IN_FEATURES: [p2, p3, p4, p5, p6]
    PRE_NMS_TOPK_TRAIN: 2000
    POST_NMS_TOPK_TRAIN: 1000
    PRE_NMS_TOPK_TEST: 1000
  ROI_HEADS:
    NAME: StandardROIHeads
    IN_FEATURES: [p2, p3, p4, p5]
    NUM_CLASSES: 11
  ROI_BOX_HEAD:
    NAME: FastRCNNConvFCHead
    NUM_FC: 2
    POOLER_RESOLUTION: 7
INPUT:
  MIN_SIZE_TRAIN: [640, 672, 704, 736, 768, 800]
DATALOADER:
  NUM_WORKERS: 0
SOLVER:
  # One GPU's share of the usual 16, at a rate that is safe without a warm-up.
  IMS_PER_BATCH: 2
  BASE_LR: 0.00001
