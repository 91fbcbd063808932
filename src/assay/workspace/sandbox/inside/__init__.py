"""Code that runs in the sandbox's own processes. It imports nothing but the standard library and itself."""
