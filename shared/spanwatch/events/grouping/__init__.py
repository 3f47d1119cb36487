"""From significant phrases to memes, events and stories."""
