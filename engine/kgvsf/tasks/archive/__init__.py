"""What the archive holds: fetch it as a cube, or list its passes."""
