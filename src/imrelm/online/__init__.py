"""Online learning: updates, exponential forgetting and sliding windows."""
