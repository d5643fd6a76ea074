"""The owner's calendars: CalDAV accounts, and iCalendar addresses that are only read."""
