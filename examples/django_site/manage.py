"""A small Django project.

export REDLATCH_URL=redis://localhost:6379/0
python examples/django_site/manage.py locked migrate --noinput
"""

import os

from django.core.management import execute_from_command_line

if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "settings")
    execute_from_command_line()
