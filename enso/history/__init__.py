"""What turns and runs have changed, kept so that `enso.undo` can put it back."""
