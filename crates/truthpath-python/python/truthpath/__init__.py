"""Read and edit a language model's activations, probe them, and detect hallucinations."""

from ._native import Error, __version__
from .edits import Ablate, Add, Edit, Knockout, Replace
from .model import Model
from .probes import Aurocs, Probes, probe
from .studies import Detector, Run, run, train

__all__ = [
    "Ablate",
    "Add",
    "Aurocs",
    "Detector",
    "Edit",
    "Error",
    "Knockout",
    "Model",
    "Probes",
    "Replace",
    "Run",
    "__version__",
    "probe",
    "run",
    "train",
]
