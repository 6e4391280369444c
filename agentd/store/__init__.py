"""SQLite: migrations, one writer, the journal and the tables."""
