"""A workflow as a Python program that builds it."""
