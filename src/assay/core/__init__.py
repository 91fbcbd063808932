"""Messages, events, tools and the loop. Knows no provider and no tool by name."""
