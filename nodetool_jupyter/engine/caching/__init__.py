"""What is reused between runs: fingerprints, dependencies, the cache and the journals."""
