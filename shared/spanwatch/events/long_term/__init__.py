"""What a detector remembers for longer than its trees last. It is stored, and holds no document's text."""
