"""What a lock operation is on Redis: keys, eras and scripts. A quorum is a store of stores."""
