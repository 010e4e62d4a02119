"""The JSON API.

`fast_path.py` answers score, recommend, respond, the beacon and OpenFeature on the event loop, and checks the
key before it reads the body. The same routes are also Django views, for logins and WSGI servers. Those skip
the queue of the group commit.
"""
