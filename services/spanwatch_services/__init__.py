"""The spanwatch library put on Kafka, Redis and a terminal."""
