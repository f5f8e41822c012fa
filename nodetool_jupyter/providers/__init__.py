"""Model profiles, the HTTP transport, adapters and the tool-calling loop."""
