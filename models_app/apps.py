from django.apps import AppConfig
from django.db.models.signals import pre_migrate

from models_app.db.whole_migrations import leave_nothing_deferred


class ModelsAppConfig(AppConfig):
    name = "models_app"
    verbose_name = "Kaireon"

    def ready(self) -> None:
        pre_migrate.connect(leave_nothing_deferred, sender=self)
