"""Invoice numbers without gaps or repeats, from any number of workers. Busy is 409, and an outage 503.

REDLATCH_URL=redis://localhost:6379/0 uvicorn --app-dir examples fastapi_app:app --workers 3
curl -X POST localhost:8000/shops/1/invoices
"""

import asyncio
import os
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import Depends, FastAPI, Request
from fastapi.responses import JSONResponse

import redlatch
from redlatch.asyncio import Lease


@asynccontextmanager
async def lifespan(app):
    async with redlatch.asyncio.connect() as locks:
        yield {"locks": locks}


app = FastAPI(lifespan=lifespan)


async def lock_shop(shop_id: int, request: Request):
    async with request.state.locks.lock(f"shop:{shop_id}", wait=2) as lease:
        yield lease


# scope="function" releases before the response is sent, so that a lost lease is never answered with 200.
ShopLease = Annotated[Lease, Depends(lock_shop, scope="function")]


@app.exception_handler(redlatch.LockBusy)
async def busy(request, error):
    return JSONResponse({"detail": "Another request is working on this"}, 409)


@app.exception_handler(redlatch.LockUnavailable)
@app.exception_handler(redlatch.LockLost)
async def unavailable(request, error):
    return JSONResponse({"detail": "Locking is unavailable"}, 503, {"Retry-After": "5"})


@app.post("/shops/{shop_id}/invoices")
async def create_invoice(shop_id: int, lease: ShopLease, work_seconds: float = 0.01):
    [last] = await lease.execute(("GET", f"last-invoice:{shop_id}"))
    number = int(last or 0) + 1
    await asyncio.sleep(work_seconds)  # stands for rendering the invoice
    await lease.execute(("SET", f"last-invoice:{shop_id}", number))
    return {"number": number, "worker": os.getpid()}
