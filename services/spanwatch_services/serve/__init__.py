"""`spanwatch serve`: labels, masks and log templates over HTTP."""
