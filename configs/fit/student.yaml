# The student of `graphkd fit`, which adds the data, the sizes, the teacher and the time.
# Heavier losses have been measured only for a student that starts from ImageNet.
_BASE_: [../baselines/doclaynet_tiny.yaml, ../Light-Losses.yaml]
MODEL:
  WEIGHTS: doclaynet_tiny_v1
GRAPHKD:
  SYNTHETIC:
    # The painters know Latin type and modern pages; the user's own regions suit any script.
    REGION_SHARE: 1.0
    UNTIL: 0.75
