"""Builders of all that multiplies matrices: layers, products and attention."""
