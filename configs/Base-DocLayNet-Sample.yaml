_BASE_: Base-Pages.yaml
MODEL:
  ROI_HEADS:
    NUM_CLASSES: 11
DATASETS:
  TRAIN: [doclaynet_sample_train]
  TEST: [doclaynet_sample_dev]
DATALOADER:
  # Pages with a rare class are drawn more often.
  SAMPLER_TRAIN: RepeatFactorTrainingSampler
  REPEAT_THRESHOLD: 0.25
TEST:
  EVAL_PERIOD: 2000
SEED: 1
