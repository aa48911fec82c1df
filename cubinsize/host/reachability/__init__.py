"""Determine which kernels the host code can launch."""
