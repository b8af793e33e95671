"""shardgrad inside a PyTorch script: as a function on its tape, or as a neuraloperator model."""

from ._function import as_function, from_torch, to_torch
from ._neuraloperator import from_neuraloperator
