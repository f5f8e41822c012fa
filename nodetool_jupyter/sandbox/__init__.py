"""Runs JavaScript in QuickJS worker processes."""
