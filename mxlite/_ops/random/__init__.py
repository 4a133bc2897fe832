"""Samplers, their densities, and the streams that they draw from."""
