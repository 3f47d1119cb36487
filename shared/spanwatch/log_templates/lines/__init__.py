"""What can be told from one line alone: its values, its header and its words. Nothing here learns."""
