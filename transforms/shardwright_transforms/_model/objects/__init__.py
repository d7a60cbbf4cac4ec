"""The objects of a detection dataset: from a source's annotations to a record's boxes and masks."""
