"""The recording proxy, built on mitmproxy. Replay never imports it."""
