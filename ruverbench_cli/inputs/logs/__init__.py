"""Agent logs, from each format that we know to one kind of message."""
