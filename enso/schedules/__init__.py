"""When things happen: cron schedules and quiet hours."""
