"""Segmentation masks: which values they hold, and which class each value stands for."""
