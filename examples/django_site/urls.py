from django.db import transaction
from django.http import JsonResponse
from django.urls import path

from redlatch.contrib.django import alocks, locks


def checkout(request, cart_id):
    # The next holder sees the commit. That is so under ATOMIC_REQUESTS too.
    with locks.lock(f"cart:{cart_id}", wait=5) as lease, transaction.atomic():
        return JsonResponse({"token": lease.token})


async def reprice(request, cart_id):
    async with alocks.lock(f"cart:{cart_id}", wait=5) as lease:
        return JsonResponse({"token": lease.token})


urlpatterns = [path("carts/<int:cart_id>/checkout", checkout), path("carts/<int:cart_id>/reprice", reprice)]
