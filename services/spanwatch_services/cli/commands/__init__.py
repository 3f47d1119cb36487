"""One file for each command. What several commands share is in the folder above."""
