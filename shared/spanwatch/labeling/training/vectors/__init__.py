"""Learning the weights of the term that is linear in a word's pretrained vector."""
