import time

from django.core.management import BaseCommand


class Command(BaseCommand):
    def handle(self, **options):
        print("hanging", flush=True)
        time.sleep(600)
