"""Everything Enso says: stored first, then delivered."""
