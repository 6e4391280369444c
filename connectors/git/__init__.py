"""Plain git, through the git command."""
