"""The forms that the pages and the admin share. Each builds the API's request and calls its service.

A preview makes the change and rolls it back, so a `RehearsedForm` must do nothing outside the database.
"""
