"""Steps that never cross the network are logged as requests to a host that cannot exist."""

HOST = "tapeline.invalid"
#: On the proxy's own address, these paths are ours.
PREFIX = "/tapeline/"
STDIO = f"{PREFIX}stdio/"
#: On the recorder's answer to `tapeline stdio`. The player never sends it, whatever a tape holds.
RECORDING = "x-tapeline-recording"


def url(path: str) -> str:
    return f"http://{HOST}/{path.removeprefix(PREFIX)}"
