"""Formats that carry labels: what annotation tools export, and what people type."""
