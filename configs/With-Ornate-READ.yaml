# The painted pages of the zoo's models. List it last among the bases.
_BASE_: With-READ.yaml
GRAPHKD:
  SYNTHETIC:
    ORNATE_SHARE: 0.7
    WITH_CLASSES:
      [[Title, 0.15], [Footnote, 0.15], [Picture, 0.15], [Table, 0.15], [Formula, 0.1], [Caption, 0.1]]
