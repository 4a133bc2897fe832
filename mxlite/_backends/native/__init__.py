"""Builders of our own kernels, which users know as the backend `loops`."""
