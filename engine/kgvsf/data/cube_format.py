"""What the reader and the writer of cube files agree on."""

CUBE_FORMAT = 1
DIMENSIONS = ("time", "y", "x")
