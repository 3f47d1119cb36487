"""A term of each token's scores that is linear in its word's pretrained vector."""
