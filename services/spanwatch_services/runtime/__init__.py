"""What the services share: settings, the consume loop, the stores in Redis, logs, metrics and health."""
