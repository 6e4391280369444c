"""Reading calendars, from ICS addresses and over CalDAV."""
