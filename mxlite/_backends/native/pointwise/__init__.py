"""Builders of the loops that sweep over strided operands."""
