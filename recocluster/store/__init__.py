"""The SQLite file. All of the project's SQL is here."""
