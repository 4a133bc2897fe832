"""Measuring what calls cost, and saving, comparing and drawing the results. `mxlite bench` is its front end."""
