"""Each command's flags and help. The work is imported only when a command is called."""
