"""From a training run to the exported folder, with its ONNX file."""
