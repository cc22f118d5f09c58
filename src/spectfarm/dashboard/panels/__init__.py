"""The panels, one module for each part of a page."""
