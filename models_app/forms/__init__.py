"""The forms that the pages and the admin share. Each builds the API's request and calls its service."""
