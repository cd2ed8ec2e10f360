# Detectron2's own ResNet, pyramid, RPN and heads: once exported, it loads without this plugin.
_BASE_: ../Base-DocLayNet-Sample.yaml
MODEL:
  BACKBONE:
    NAME: build_resnet_fpn_backbone
    FREEZE_AT: 0
  RESNETS:
    DEPTH: 18
    RES2_OUT_CHANNELS: 64
    STRIDE_IN_1X1: False
    NORM: BN
    OUT_FEATURES: [res3, res4, res5]
  FPN:
    IN_FEATURES: [res3, res4, res5]
    OUT_CHANNELS: 96
  PROPOSAL_GENERATOR:
    NAME: RPN
  ANCHOR_GENERATOR:
    SIZES: [[16, 32], [48, 80], [128, 192], [288, 448]]
    ASPECT_RATIOS: [[0.04, 0.12, 0.35, 1.0]]
  RPN:
    IN_FEATURES: [p3, p4, p5, p6]
    IOU_THRESHOLDS: [0.3, 0.5]
    NMS_THRESH: 0.7
    BBOX_REG_LOSS_TYPE: giou
    BBOX_REG_LOSS_WEIGHT: 2.0
    POST_NMS_TOPK_TRAIN: 300
    PRE_NMS_TOPK_TEST: 500
    POST_NMS_TOPK_TEST: 300
  ROI_HEADS:
    NAME: StandardROIHeads
    IN_FEATURES: [p3, p4, p5]
    POSITIVE_FRACTION: 0.5
  ROI_BOX_HEAD:
    NAME: FastRCNNConvFCHead
    NUM_FC: 2
    POOLER_RESOLUTION: 7
    POOLER_SAMPLING_RATIO: 2
    CLS_AGNOSTIC_BBOX_REG: True
    BBOX_REG_LOSS_TYPE: giou
GRAPHKD:
  BACKBONE:
    TIMM_NAME: resnet18.a1_in1k
SOLVER:
  BASE_LR: 0.0007
  MAX_ITER: 4000
OUTPUT_DIR: output/baselines/doclaynet_stock_r18
