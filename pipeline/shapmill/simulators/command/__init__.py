"""Simulators that are programs in any language: a file in, a file out."""
