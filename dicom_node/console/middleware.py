"""Every request passes here first. All is closed but the probes and signing in, whatever routes exist."""

import hmac
import ipaddress
import math
import re
import secrets
from urllib.parse import urlsplit

from fastapi import HTTPException, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse
from pydantic import SecretStr
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dicom_node import metrics
from dicom_node.config.settings import MIB, Console
from dicom_node.console import access, sso
from dicom_node.console.rendering import page
from dicom_node.console.sessions import sign_in_page
from dicom_node.receive import stow
from dicom_node.store import DatabaseError, accounts

PROBES = {"/healthz", "/readyz", "/metrics"}
UPLOADS = re.compile(r"/try$|/api/try$|/api/labels")
LARGEST_FORM = 64 * 1024
DEAD_LINK = "This sign-in link does not work any more. A link works once, for an hour."


def refusal(request: Request, status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    if request.method != "GET" or request.scope["path"].startswith("/api/"):
        return JSONResponse({"detail": message}, status, headers)
    return sign_in_page(request, status) if status == 401 else page(request, "error", status, message=message)


class AuthMiddleware:
    def __init__(self, app: ASGIApp, settings: Console, stow_token: SecretStr | None) -> None:
        self._app, self._settings, self._stow_token = app, settings, stow_token
        names = [*settings.hosts, settings.bind, urlsplit(settings.url or "").hostname or "localhost"]
        self._hosts = {"localhost", "127.0.0.1", "::1", *map(str.lower, names)} - {"0.0.0.0", "::"}
        self._ways_in = {("POST", "/api/session")}
        if settings.sso_issuer:
            self._ways_in |= {("GET", sso.START), ("GET", sso.CALLBACK)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        request.state.nonce, request.state.user = secrets.token_urlsafe(16), None
        limit: float = self._settings.upload_mb * MIB if UPLOADS.match(scope["path"]) else LARGEST_FORM
        if _is_stow(request):  # each of its objects has a limit of its own
            limit = math.inf
        too_large = HTTPException(413, f"That is too large. Uploads are limited to {self._settings.upload_mb} MB.")
        received = 0

        async def limited() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > limit:
                raise too_large
            return message

        async def guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_headers(request, message["status"]))
            await send(message)

        answer: ASGIApp | None = None
        try:
            if scope["path"] not in PROBES:
                answer = await run_in_threadpool(self._admit, request)
            if int(request.headers.get("content-length", 0)) > limit:
                raise too_large
        except HTTPException as error:
            answer = refusal(request, error.status_code, error.detail, dict(error.headers or {}))
        except DatabaseError:
            answer = refusal(request, 503, "The database does not answer. Try again in a moment.")
        await (answer or self._app)(scope, limited, guarded)

    def _admit(self, request: Request) -> Response | None:
        host = request.headers.get("host", "")
        if re.sub(r":\d+$", "", host).strip("[]").lower() not in self._hosts:
            raise HTTPException(400, "The console does not answer to that name. Add it to console.hosts.")
        if request.scope["scheme"] != "https" and not _is_local(request):
            raise HTTPException(
                403, "From another machine the console needs HTTPS. Set console.certificate and console.key."
            )
        if request.method != "GET" and request.headers.get("origin", f"//{host}").partition("//")[2] != host:
            raise HTTPException(403, "The request came from another site.")

        if _is_stow(request):
            self._require_stow_token(request)
            return None
        if request.method == "GET" and (link := request.query_params.get("link")):
            return _follow_link(request, link)
        if (request.method, request.scope["path"]) not in self._ways_in:
            request.state.user = access.identify(request)
            if not request.state.user:
                raise HTTPException(401, "Sign in first.")
        return None

    def _require_stow_token(self, request: Request) -> None:
        """It opens nothing else, and no account's token opens this."""
        if not self._stow_token:
            raise HTTPException(403, "STOW-RS is closed. Set stow_token to open it.")
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(
            token.strip().encode(), self._stow_token.get_secret_value().encode()
        ):
            metrics.refusals.labels("sender").inc()
            raise HTTPException(401, "Send the node's stow_token as a bearer token.", {"WWW-Authenticate": "Bearer"})


def _is_local(request: Request) -> bool:
    try:
        peer = ipaddress.ip_address(request.client.host if request.client else "")
    except ValueError:  # a proxy's X-Forwarded-For may hold any text, such as "unknown"
        return False
    return (getattr(peer, "ipv4_mapped", None) or peer).is_loopback


def _is_stow(request: Request) -> bool:
    return request.method == "POST" and bool(request.scope["path"].startswith(f"{stow.ROOT}/"))


def _follow_link(request: Request, link: str) -> Response:
    with request.app.state.node.store.writing() as connection:
        if user := accounts.holder(connection, link, "link"):
            accounts.revoke(connection, accounts.digest(link), "link")
    if not user:
        request.state.user = access.identify(request)
        if request.state.user:
            return page(request, "error", 410, message=f"{DEAD_LINK} You are signed in as {request.state.user.name}.")
        return sign_in_page(request, 401, f"{DEAD_LINK} An administrator can give you a new one.")
    response = RedirectResponse(access.landing(user, access.asked_for(request)), 303)
    access.start_session(request, response, user, "signed in with a link")
    return response


def _headers(request: Request, status: int) -> dict[str, str]:
    nonce = request.state.nonce
    return {
        "Content-Security-Policy": f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; "
        "img-src 'self' data:; connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
        "Cache-Control": _caching(request, status),
        "Referrer-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
    }


def _caching(request: Request, status: int) -> str:
    """A static file is checked before each use, unless its address has a query that names its version."""
    if not request.scope["path"].startswith("/static/") or status not in (200, 304):
        return "no-store"
    return "private, max-age=86400" if request.scope["query_string"] else "private, no-cache"
