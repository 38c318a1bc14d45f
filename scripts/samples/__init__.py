"""Draws sample_dicom/: a module per phantom, and two that wrap the results as DICOM objects."""
