"""Assembles a coding agent from the packages below it."""
