from django.apps import AppConfig


class RedlatchConfig(AppConfig):
    name = "redlatch.contrib.django"
    label = "redlatch"
