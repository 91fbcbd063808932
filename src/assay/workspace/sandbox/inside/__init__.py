"""Code that runs in the sandbox's own processes. It imports nothing but the standard library and itself.

The first command waits for these imports, so `typing`, which is slow to load, is kept for the type checker.
"""
