import settings as example

INSTALLED_APPS = [*example.INSTALLED_APPS, "django_commands"]
DATABASES, REDLATCH, SECRET_KEY = example.DATABASES, example.REDLATCH, example.SECRET_KEY
