"""From a reconstructed volume to the image that a reader sees."""

from spectfarm.display.filters import butterworth
from spectfarm.display.screen import Screen, crop_and_zoom, window
from spectfarm.display.short_axis import short_axis, short_axis_matrix, short_axis_points

__all__ = ["Screen", "butterworth", "crop_and_zoom", "short_axis", "short_axis_matrix", "short_axis_points", "window"]
