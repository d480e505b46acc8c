"""What was measured on the ground: probes, SMAP and the Cropland Data Layer."""
