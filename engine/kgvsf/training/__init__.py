"""Training. Only `ingest` touches geodata; the rest needs torch, numpy and safetensors alone."""
