"""Drops the tables and columns whose contents the last two migrations have moved."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("models_app", "0025_seal_what_was_pruned")]

    operations = [
        migrations.DeleteModel(name="Bookmark"),
        migrations.RemoveConstraint(model_name="snapshot", name="snapshot_slot"),
        migrations.RemoveIndex(model_name="snapshot", name="snapshot_period"),
        migrations.RemoveField(model_name="balancerepair", name="cursor"),
        migrations.RemoveField(model_name="balancerepair", name="touched_at"),
        migrations.RemoveField(model_name="diagnosis", name="awaiting"),
        migrations.RemoveField(model_name="diagnosis", name="awaiting_before"),
        migrations.RemoveField(model_name="diagnosis", name="read_through"),
        migrations.RemoveField(model_name="fit", name="error"),
        migrations.RemoveField(model_name="fit", name="rests_until"),
        migrations.RemoveField(model_name="pruning", name="outcomes_cursor"),
        migrations.RemoveField(model_name="retraction", name="cursor"),
        migrations.RemoveField(model_name="retraction", name="touched_at"),
        migrations.RemoveField(model_name="snapshot", name="slot"),
        migrations.RemoveField(model_name="uploadedlist", name="touched_at"),
        migrations.DeleteModel(name="Change"),
        migrations.DeleteModel(name="Remnant"),
        migrations.DeleteModel(name="SilenceBacklog"),
        migrations.DeleteModel(name="SilenceWatch"),
        migrations.DeleteModel(name="StaleSecond"),
        migrations.DeleteModel(name="Summary"),
        migrations.DeleteModel(name="Visit"),
        migrations.DeleteModel(name="Wait"),
        migrations.RemoveField(model_name="decision", name="decided_at"),  # its id holds the same time
    ]
