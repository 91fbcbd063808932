"""Toolchains, their results, and the verdict."""
