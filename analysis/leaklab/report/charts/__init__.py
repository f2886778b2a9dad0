"""Draw the curves of a comparison as Vega-Lite charts."""
