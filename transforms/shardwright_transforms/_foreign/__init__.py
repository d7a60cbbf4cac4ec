"""Other people's TFRecord files: which there are, and what their bytes show them to hold."""
