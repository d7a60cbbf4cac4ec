"""Deciding each example's split and place in the order, from its reference alone."""
