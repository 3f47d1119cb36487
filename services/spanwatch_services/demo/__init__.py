"""`spanwatch demo`: generated data, sent through real workers and watched live."""
