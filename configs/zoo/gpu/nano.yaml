_BASE_: [small.yaml, ../../Nano.yaml]
SEED: 15
OUTPUT_DIR: output/zoo/gpu/nano
