"""What the user sees in a terminal: messages, tables and progress."""
