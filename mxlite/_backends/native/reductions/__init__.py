"""Builders of sums, extremes and norms."""
