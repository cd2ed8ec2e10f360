# The development environment, for the CPU. `make` builds .venv/ from it.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - detectron2=0.6=cpu*
  - pytorch=2.10.0
  - torchvision=0.25.0
  - numpy=2.5.4
  - pycocotools=2.0.11
  - matplotlib-base=3.11.2
  - fvcore=0.1.5.post20221221
  - iopath=0.1.9
  - pip
