"""How the steps of a job run: blocks of rows, scratch space and the local worker pool."""
