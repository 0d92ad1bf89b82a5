"""From files to chips: readers, the cache, near-copies, splits and drawn chips."""
