"""The supervisor, and the processes that it runs.

`kaireon serve` forks the web server, Celery's beat, a worker for the sweeps, and one for long jobs.
"""
