_BASE_: ../baselines/doclaynet_stock_r18.yaml
GRAPHKD:
  TEACHER:
    MODEL: doclaynet_teacher
OUTPUT_DIR: output/graphkd/doclaynet_stock_r18
