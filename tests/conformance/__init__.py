"""Results recorded from MXNet 1.9.1. README.md says how."""
