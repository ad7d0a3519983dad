"""Who may use the page: a browser on this computer that has been given this start's token."""

import secrets

import flask

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self' 'unsafe-inline' data: blob:; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def guard(server: flask.Flask, port: int) -> str:
    """Gives the token. Call it before any other hook is added, so that it runs first."""
    token, cookie = secrets.token_urlsafe(24), f"speedrun-{port}"
    hosts = {name + f":{port}" * (port != 80) for name in ("127.0.0.1", "localhost")}

    def is_token(given: str | None) -> bool:
        return secrets.compare_digest((given or "").encode(), token.encode())

    def refusal(text: str) -> flask.Response:
        return flask.Response(text, 403, mimetype="text/plain")

    @server.before_request
    def check() -> flask.Response | None:
        request = flask.request
        host = request.headers.get("Host")
        if host not in hosts or request.headers.get("Origin") not in (None, f"http://{host}"):
            return refusal("This page answers only to itself, on this computer.")
        if not (is_token(request.args.get("token")) or is_token(request.cookies.get(cookie))):
            return refusal("Open the address that `speedrun ui` printed, with its token.")
        return None

    @server.after_request
    def finish(response: flask.Response) -> flask.Response:
        if response.status_code != 403 and is_token(flask.request.args.get("token")):
            response.set_cookie(cookie, token, httponly=True, samesite="Strict")
        response.headers.update(_HEADERS)
        return response

    return token
