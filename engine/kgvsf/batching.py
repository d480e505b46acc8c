"""How many pixels the networks take at once."""

from contextvars import ContextVar

CPU_PIXELS = 4096  # what fits a processor's cache
GPU_PIXELS = ContextVar("GPU_PIXELS", default=65_536)
