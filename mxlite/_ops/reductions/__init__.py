"""Operators that combine or order the elements along axes."""
