"""Self-contained HTML pages. They load nothing and run no script, and users' text in them stays text."""
