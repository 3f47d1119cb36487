"""The server's side of the teaching page, over a file (`teach`) or over the review topic (`serve`)."""
