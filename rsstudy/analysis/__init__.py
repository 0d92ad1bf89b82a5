"""From records to numbers: intervals, costs and the figures that the papers give."""
