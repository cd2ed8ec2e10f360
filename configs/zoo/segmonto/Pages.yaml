# The pages of old books, from tools/build_segmonto_pages.py.
_BASE_: ../../baselines/doclaynet_tiny.yaml
MODEL:
  RPN:
    NMS_THRESH: 0.7
DATASETS:
  # Print is drawn twice as often, and train_by_book, with five pages a book, lifts small books.
  TRAIN:
    - $DETECTRON2_DATASETS/segmonto/train_manuscripts.json
    - $DETECTRON2_DATASETS/segmonto/train_print.json
    - $DETECTRON2_DATASETS/segmonto/train_print.json
    - $DETECTRON2_DATASETS/segmonto/train_by_book.json
    - $DETECTRON2_DATASETS/segmonto/train_by_book.json
  TEST: [$DETECTRON2_DATASETS/segmonto/dev.json]
DATALOADER:
  NUM_WORKERS: 0
GRAPHKD:
  INPUT:
    SCALE_JITTER: 1.35
SOLVER:
  IMS_PER_BATCH: 4
  WEIGHT_DECAY: 0.1
  CHECKPOINT_PERIOD: 300
TEST:
  EVAL_PERIOD: 0
