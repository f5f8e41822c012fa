"""The objects that users hold. They join the layers below and hold no rules of their own."""
