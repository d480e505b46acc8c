"""The parts of soil moisture."""
