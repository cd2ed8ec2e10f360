# The zoo's tiny model: a second cycle after doclaynet_tiny_read.yaml, on harder painted pages.
_BASE_: doclaynet_tiny_read.yaml
MODEL:
  WEIGHTS: output/baselines/doclaynet_tiny_read/model_final.pth
GRAPHKD:
  SYNTHETIC:
    ORNATE_SHARE: 0.7
    WITH_CLASSES:
      [[Title, 0.15], [Footnote, 0.15], [Picture, 0.15], [Table, 0.15], [Formula, 0.1], [Caption, 0.1]]
SEED: 2
OUTPUT_DIR: output/baselines/doclaynet_tiny_ornate
