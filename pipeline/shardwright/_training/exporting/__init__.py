"""A run's model with its preprocessing, in formats that need nothing of ours. Start at `api.py`."""
