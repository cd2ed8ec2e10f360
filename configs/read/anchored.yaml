# The default generator, which is what `graphkd layouts train` builds without --config.
# Copy this file and keep the keys that you change; docs/read.md explains them.
model:
  form: anchored
  order: columns
  code_size: 128
  hidden_size: 128
  latent_size: 16
  temperature: 0.7
training:
  epochs: 120
  min_steps: 1000
  max_steps: 10000
  batch_boxes: 400
  learning_rate: 0.003
  weight_decay: 0.25
  dropout: 0.25
  kl_weight: 0.3
  jitter: 0.15
  prior_components: 16
