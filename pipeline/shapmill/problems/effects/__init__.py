"""Uncertain inputs: their distribution, and the point that each task stands for."""
