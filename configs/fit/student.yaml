# How `graphkd fit` trains its student. It adds the data, the sizes, the teacher and the time, and
# takes the network and its weights from the model that it starts from.
_BASE_: ../baselines/doclaynet_tiny.yaml
MODEL:
  WEIGHTS: doclaynet_tiny_v1
GRAPHKD:
  SYNTHETIC:
    # The painters know Latin type and modern pages; the user's own regions suit any script.
    REGION_SHARE: 1.0
    UNTIL: 0.75
