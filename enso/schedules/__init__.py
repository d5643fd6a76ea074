"""When things happen: schedules, moments as people write them, and quiet hours."""
