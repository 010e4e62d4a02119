"""API keys and logins."""
