"""What the reader and the writer of cube files agree on."""

CUBE_FORMAT = 1
DIMENSIONS = ("time", "y", "x")
# `Sky` states, for what `cloud` cannot say where there is no SCL: snow, and the edge of the swath.
SKY_LAYER = "sky"
