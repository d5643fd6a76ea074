"""What every other package stands on. Importing the package itself loads nothing."""
