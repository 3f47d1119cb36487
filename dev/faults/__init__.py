"""The fault harness: all three services under load and seeded faults, checked against a run without any."""
