"""Choose the records that are most worth labeling by hand (pool-based active learning)."""

from spanwatch.picking.picker import Pick, Picker

__all__ = ["Pick", "Picker"]
