"""Kafka clients: topics, groups, reading and delivery."""
