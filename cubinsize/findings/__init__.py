"""Detectors for waste and mistakes in a build. docs/findings.md describes each finding."""
