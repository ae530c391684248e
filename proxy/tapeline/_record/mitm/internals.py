"""The names inside mitmproxy that this folder replaces, overrides or reads.

Python would let a patch of a name that has gone pass in silence, and the recorder would then lose a limit or
forward what it could not record. So they are checked before anything is recorded.
"""

from importlib import import_module

from tapeline_store._errors import TapelineError

#: By module, and class if there is one.
_USED = {
    "net.tls:": "_create_ssl_context",
    "net.http.http1:": "read_request_head read_response_head",
    "proxy.server:LiveConnectionHandler": "handle_hook handle_connection log layer max_conns transports "
    "drain_writers close_connection open_connection server_event",
    "proxy.layers.http:": "Http1Client Http1Server HttpStream SendHttp",
    "proxy.layers.http:HttpStream": "check_body_size state_consume_request_body request_body_buf "
    "check_killed send_response start_request_stream state_errored",
    "proxy.layers.http._base:": "ReceiveHttp",
    "proxy.layers.http._events:": "RequestData ResponseData",
    "proxy.layers.http._hooks:": "HttpRequestHook HttpResponseHeadersHook",
    "proxy.layers.http._http1:": "http1",
    "proxy.layers.http._http1:Http1Connection": "_handle_event read_body body_reader buf done wait mark_done "
    "request_done response_done",
    "proxy.layers.http._http1:Http1Client": "read_headers",
    "proxy.layers.http._upstream_proxy:HttpUpstreamProxy": "make",
    "proxy.layers.websocket:WebsocketConnection": "receive_data frame_buf",
    "proxy.utils:ReceiveBuffer": "_chunks",
}


def check() -> None:
    for place, names in _USED.items():
        module, _, owner = place.partition(":")
        try:
            found = import_module(f"mitmproxy.{module}")
            holder = getattr(found, owner) if owner else found
            missing = [name for name in names.split() if not _has(holder, name)]
        except (ImportError, AttributeError):
            missing = names.split()
        if missing:
            name = ".".join(filter(None, ["mitmproxy", module, owner, missing[0]]))
            raise TapelineError(
                f"the installed mitmproxy has no {name}, which recording needs. "
                "Install the version that Tapeline asks for: `pip check` names it"
            )


def _has(holder: object, name: str) -> bool:
    """An instance's attributes are known by their annotations."""
    classes = getattr(holder, "__mro__", ())
    return hasattr(holder, name) or any(name in getattr(one, "__annotations__", ()) for one in classes)
