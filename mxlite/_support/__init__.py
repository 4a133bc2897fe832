"""Plumbing that knows nothing of arrays: files, downloads, text and extras."""
