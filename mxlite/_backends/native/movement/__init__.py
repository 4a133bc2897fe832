"""Builders of copies and gathers."""
