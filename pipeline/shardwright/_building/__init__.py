"""Building: `api` has the functions, `build` the graph, and `driver` what surrounds it."""
