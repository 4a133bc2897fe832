"""Kernel builders over oneDNN's primitives."""
