"""The Agent that users hold."""
