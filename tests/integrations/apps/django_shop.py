"""A shop under ATOMIC_REQUESTS. Only the lock protects its stock."""

import json
import os
import time

from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.core.wsgi import get_wsgi_application
from django.db import connection
from django.http import HttpResponse
from django.urls import path

from redlatch.contrib.django import locks


def buy(request):
    with connection.cursor() as cursor:
        with locks.lock("stock") as lease:
            cursor.execute("SELECT units FROM stock")
            [units] = cursor.fetchone()
            if not units:
                return HttpResponse(status=410)
            cursor.execute("UPDATE stock SET units = %s", [units - 1])
        time.sleep(0.005)  # the rest of the view
        cursor.execute("INSERT INTO orders VALUES (%s)", [lease.token])
    if "declined" in request.GET:
        raise PermissionDenied
    return HttpResponse(status=201)


urlpatterns = [path("buy", buy)]

settings.configure(
    DATABASES={"default": json.loads(os.environ["DATABASE"]) | {"ATOMIC_REQUESTS": True}},
    ROOT_URLCONF=__name__,
    ALLOWED_HOSTS=["shop"],
    SECRET_KEY="only-a-test",
)
application = get_wsgi_application()
