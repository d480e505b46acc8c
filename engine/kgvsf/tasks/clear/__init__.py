"""The parts of the next clear date."""
