"""Scan a project's source for kernel definitions and template parameter names."""
