"""The terminal chat. `app` starts it, `session` runs it, and `screen` or `lines` is its terminal."""
