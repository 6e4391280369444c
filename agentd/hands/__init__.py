"""Files and commands on this computer. Nothing here knows of the database."""
