"""Training a Keras model on a dataset, and predicting with it. Start reading at `job.py`."""

from .api import predict, train
from .exporting.api import export

__all__ = ["export", "predict", "train"]
