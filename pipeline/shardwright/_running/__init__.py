"""Running a graph: choosing the runner, keeping it quiet, and finding out how it ended."""
