"""Training a Keras model on a dataset, and predicting with it. Start reading at `job.py`."""

from .api import predict, train

__all__ = ["predict", "train"]
