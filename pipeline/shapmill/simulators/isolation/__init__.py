"""Keeping one call from reaching another."""
