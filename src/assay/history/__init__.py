"""The saved log of a conversation, and keeping it within the model's window."""
