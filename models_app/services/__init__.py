"""Every write. The API, the admin, the pages and the commands all come through here."""
