"""READ (Patil et al. 2020): a recursive VAE that learns page layouts and samples new ones."""

from read_d2.generator.columns import sample_columns
from read_d2.generator.config import Config, ModelConfig, TrainingConfig, read_config
from read_d2.generator.sampling import Generator
from read_d2.generator.store import load, save
from read_d2.generator.training import train

__all__ = [
    "Config",
    "Generator",
    "ModelConfig",
    "TrainingConfig",
    "load",
    "read_config",
    "sample_columns",
    "save",
    "train",
]
