"""A version's statistics, and the comparison of new examples with them."""
