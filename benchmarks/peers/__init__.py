"""What spanwatch is measured against."""
