"""What `serve` and `teach` share: the HTTP server, who may use it, its limits, and the pages' files."""
