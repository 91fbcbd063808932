"""Slash commands. Each is a function of the chat and the text after its name; `table` lists them."""
