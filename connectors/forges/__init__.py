"""GitHub, Gitea, Forgejo and GitLab."""
