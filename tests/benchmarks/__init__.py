"""Benchmarks, which `make bench` runs and `make test` leaves out."""
