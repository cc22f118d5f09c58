"""Bokeh pages, the HTML report and the reader-study app. They read stores and change no result."""
