"""Confining commands: what they may reach, the backends that enforce it, and the process that runs them."""
