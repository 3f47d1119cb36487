"""What is usual in a stream."""
