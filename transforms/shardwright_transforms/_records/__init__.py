"""The TFRecord format and the messages inside it, without TensorFlow."""
