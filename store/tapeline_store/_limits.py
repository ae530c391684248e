"""The most that Tapeline takes of each thing. docs/limits.md says what happens past each."""

#: A request's or a response's first line and headers together.
MAX_HEAD = 2**20
#: A request's body or a WebSocket message, as sent and as decoded. A response may be any length.
MAX_BODY = 512 * 2**20
#: Of JSON and YAML.
MAX_DEPTH = 200
#: Any file that is read whole, packed or unpacked.
MAX_FILE = 2**30
#: A few lines of a tape can stand for any amount of content.
MAX_TAPE_CONTENT = 4 * 2**30


def over(limit: int) -> str:
    return f"over the limit of {limit >> 30} GiB" if limit >> 30 else f"over the limit of {limit >> 20} MiB"
