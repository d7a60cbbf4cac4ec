"""Rows from Python: an iterable, a source function or a `PCollection`. They are read as a table.

rows -> cells -> batches -> chunks whose columns each have one type -> as any other table
"""
