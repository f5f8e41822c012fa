"""Models that run in the kernel. Their libraries come with extras, and are imported on first use."""
