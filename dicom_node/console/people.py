"""Signing in, accounts, API tokens and the audit trail."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, HTTPException, Query, Request, Response
from sqlalchemy import select

from dicom_node.console.access import COOKIE, Administrator, Anyone, Throttle, start_session
from dicom_node.console.rendering import page
from dicom_node.store import accounts, history
from dicom_node.store.schema import audit, credentials, users

router = APIRouter(tags=["access"])
Text = Annotated[str, Body(embed=True, max_length=200)]
Number = Annotated[int | None, Query(ge=1, lt=2**62)]


def _require_password(request: Request, name: str, password: str) -> None:
    throttle: Throttle = request.app.state.throttle
    store, address = request.app.state.node.store, request.client.host if request.client else ""
    throttle.require_patience(name, address)
    with throttle.one_at_a_time:
        throttle.require_patience(name, address)
        throttle.note(name, address, right := accounts.is_password(store, name, password))
    if not right:
        with store.writing() as connection:
            # What was typed as a name may be a password.
            known = connection.scalar(select(users.c.name).where(users.c.name == name))
            accounts.record(connection, known or "(unknown name)", f"gave a wrong password from {address}")
        raise HTTPException(401, "The name or the password is wrong.")


@router.post("/api/session")
def sign_in(request: Request, response: Response, name: Text, password: Text) -> dict[str, str]:
    """For browsers. A program sends an API token as `Authorization: Bearer`."""
    _require_password(request, name := name.strip().lower(), password)
    start_session(request, response, name, "signed in")
    return {"detail": "Signed in."}


@router.delete("/api/session")
def sign_out(visit: Anyone, response: Response) -> dict[str, str]:
    with visit.changing("signed out") as connection:
        accounts.revoke(connection, accounts.digest(visit.request.cookies.get(COOKIE, "")), visit.user.name)
    response.delete_cookie(COOKIE)
    return {"detail": "Signed out."}


@router.put("/api/password")
def change_password(visit: Anyone, response: Response, password: Text, current: Text = "") -> dict[str, str]:
    """Signs you out everywhere else."""
    if visit.user.has_password:
        _require_password(visit.request, visit.user.name, current)
    password_hash = accounts.hashed(password)
    with visit.changing("changed their password") as connection:
        accounts.set_password(connection, visit.user.name, password_hash)
    start_session(visit.request, response, visit.user.name, "signed in")
    return {"detail": "Your password is set."}


@router.get("/api/tokens")
def list_tokens(visit: Anyone) -> list[dict[str, str]]:
    """Your own."""
    mine = select(credentials).where(credentials.c.user_name == visit.user.name, credentials.c.kind == "token")
    with visit.node.store.reading() as connection:
        return [
            {"id": one.digest, "label": one.label, "expires": history.moment(one.expires_at)}
            for one in connection.execute(mine)
        ]


@router.post("/api/tokens")
def create_token(visit: Anyone, label: Text) -> dict[str, str]:
    """It acts as you for a year, and is shown this once."""
    with visit.changing("made an API token") as connection:
        token = accounts.issue(connection, visit.user.name, "token", label)
    return {"token": token, "detail": f"Copy it now; it is not shown again: {token}"}


@router.delete("/api/tokens/{token_id}")
def revoke_token(visit: Anyone, token_id: str) -> dict[str, str]:
    with visit.changing("revoked an API token") as connection:
        accounts.revoke(connection, token_id, visit.user.name)
    return {"detail": "Revoked."}


@router.get("/api/users")
def list_users(visit: Administrator) -> list[dict[str, str]]:
    with visit.node.store.reading() as connection:
        return [
            {"name": one.name, "role": one.role} for one in connection.execute(select(users).order_by(users.c.name))
        ]


@router.post("/api/users")
def add_user(
    visit: Administrator, name: Text, password: Text, role: Annotated[Literal["administrator", "reader"], Body()]
) -> dict[str, str]:
    name, password_hash = name.strip().lower(), accounts.hashed(password)
    with visit.changing(f"added the {role} {name}") as connection:
        accounts.add(connection, name, role, password_hash)
    return {"detail": f"Added {name}."}


@router.delete("/api/users/{name}")
def remove_user(visit: Administrator, name: str) -> dict[str, str]:
    with visit.changing(f"removed the account {name}") as connection:
        accounts.remove(connection, name)
    return {"detail": f"Removed {name}."}


@router.get("/api/audit")
def audit_trail(visit: Administrator, job: Number = None, before: Number = None) -> list[dict[str, Any]]:
    """The last 100 entries: of all, or of one job, and before an entry's id."""
    query = select(audit).where(audit.c.id < (before or 2**62), *([audit.c.job_id == job] if job else []))
    with visit.node.store.reading() as connection:
        rows = connection.execute(query.order_by(audit.c.id.desc()).limit(100)).mappings()
        return [dict(row) | {"at": history.moment(row["at"])} for row in rows]


@router.get("/account", include_in_schema=False)
def account_page(visit: Anyone) -> Response:
    return page(
        visit.request,
        "account",
        tokens=list_tokens(visit),
        users=list_users(visit) if visit.user.is_administrator else [],
    )


@router.get("/audit", include_in_schema=False)
def audit_page(visit: Administrator, job: Number = None, before: Number = None) -> Response:
    return page(visit.request, "audit", entries=audit_trail(visit, job, before), job=job)
