"""Files that were imported."""

from django.db import models

from models_app.models.bandits import AlgorithmModel


class Import(models.Model):
    """A file that is part of a model's opening balance, remembered so that it cannot be added twice."""

    model = models.ForeignKey(AlgorithmModel, models.CASCADE, related_name="imports")
    digest = models.CharField(max_length=64, help_text="A hash of the file and of the counts read from it.")
    epochs = models.PositiveBigIntegerField(help_text="The sum of the arms' epochs, which any reset raises.")

    def __str__(self) -> str:
        return self.digest
