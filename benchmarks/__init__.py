"""Benchmarks of speed and accuracy that are too slow or too hardware-dependent to be tests."""
