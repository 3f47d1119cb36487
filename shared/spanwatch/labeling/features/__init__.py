"""What the model looks at in each token and its neighbors."""
