# The paper's weights for the graph, and a pyramid loss of their size.
GRAPHKD:
  LOSS:
    NONTEXT_WEIGHT: 0.3
    TEXT_WEIGHT: 1.0
    EDGE_WEIGHT: 0.3
    LOGIT_WEIGHT: 0.5
    FEATURE_WEIGHT: 1.0
