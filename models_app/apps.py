from django.apps import AppConfig
from django.db.backends.signals import connection_created
from django.db.models.signals import pre_migrate

from models_app.db.whole_migrations import leave_nothing_deferred


class ModelsAppConfig(AppConfig):
    name = "models_app"
    verbose_name = "Kaireon"

    def ready(self) -> None:
        from models_app.catalog.feed_writers import name_writer  # it needs the models to be loaded

        connection_created.connect(name_writer)
        pre_migrate.connect(leave_nothing_deferred, sender=self)
