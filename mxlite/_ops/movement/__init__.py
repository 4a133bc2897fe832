"""Operators that make, copy, choose or rearrange elements."""
