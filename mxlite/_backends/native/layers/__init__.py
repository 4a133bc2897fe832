"""Builders of softmax, the norms and pooling."""
