# Mixes painted pages into a run on DocLayNet's classes. List it last among the bases.
GRAPHKD:
  SYNTHETIC:
    RATIO: 0.4
    WITH_CLASSES: [[Title, 0.15], [Footnote, 0.15], [Picture, 0.15], [Formula, 0.1], [Caption, 0.1]]
    # Any folder of photographs; ours is gianni-rosato/gb82-image-set.
    PHOTOS: $DETECTRON2_DATASETS/photos
