"""Recipes."""

from mindreid.config.reading import dump_config, load_config, make_config, parse_overrides
from mindreid.config.schema import Config

__all__ = ["Config", "dump_config", "load_config", "make_config", "parse_overrides"]
