"""The worker's state: when each sweep last ran, and long jobs with their files."""

from uuid import uuid4

from django.db import models

from models_app.core.clock import utcnow


class Heartbeat(models.Model):
    """When a sweep last succeeded, with what the web server needs to report that it has stopped."""

    sweep = models.CharField(max_length=50, primary_key=True)
    at = models.DateTimeField()
    overdue_after = models.FloatField(
        default=0, help_text="The sweep counts as stopped this many seconds after `at`."
    )
    without_it = models.TextField(default="", help_text="What goes undone while the sweep is stopped.")

    def __str__(self) -> str:
        return self.sweep


class Job(models.Model):
    """Work that a page started and that is too long for a request."""

    class State(models.TextChoices):
        DRAFT = "draft"
        QUEUED = "queued"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"

    id = models.UUIDField(primary_key=True, default=uuid4)
    actor = models.TextField()
    state = models.CharField(max_length=7, choices=State, default=State.DRAFT)
    handler = models.TextField(blank=True, help_text="The name of the function that does the work.")
    arguments = models.JSONField(default=dict)
    progress = models.FloatField(default=0)
    result = models.JSONField(null=True)
    error = models.TextField(blank=True)
    attempts = models.PositiveSmallIntegerField(default=0)
    created_at = models.DateTimeField(default=utcnow)
    alive_at = models.DateTimeField(null=True, help_text="When the worker running the job last reported in.")

    def __str__(self) -> str:
        return str(self.id)


class JobChunk(models.Model):
    """A piece of a job's file. Files are stored in the database, since machines share no disk."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="chunks")
    name = models.CharField(max_length=50)
    data = models.BinaryField()

    def __str__(self) -> str:
        return self.name
