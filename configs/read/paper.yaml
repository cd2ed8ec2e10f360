# READ as published: row order, plain regression, a standard normal prior, no regularisers.
# The steps and batches are the default ones, so that the two forms can be compared.
model:
  form: paper
  order: rows
  code_size: 300
  latent_size: 32
training:
  learning_rate: 0.001
  weight_decay: 0
  dropout: 0
  kl_weight: 1
  jitter: 0
  prior_components: 0
