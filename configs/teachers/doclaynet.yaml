# The network of the zoo's teacher. On a CPU, larger pages buy more than a larger body.
_BASE_: [../baselines/doclaynet_tiny.yaml, ../Small.yaml]
MODEL:
  ROI_BOX_CASCADE_HEAD:
    IOUS: [0.5, 0.6, 0.7]
SOLVER:
  MAX_ITER: 5000
OUTPUT_DIR: output/teachers/doclaynet
