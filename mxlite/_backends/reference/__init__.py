"""The backend `numpy`: NumPy's inner loops where they fit, and then each operator's reference."""
