"""Seeing what a simulator depends on, and what it leaves behind."""
