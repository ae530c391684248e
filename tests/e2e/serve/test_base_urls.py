"""A client that has both the proxy's variables and a base URL asks the proxy for that base URL."""

import http.client

from support.server import Server, basic, exchange


def test_a_base_url_is_reached_through_the_proxy_with_and_without_a_tunnel(tapeline, mock):
    mock.handler = lambda request, reply: reply.send(request.path.encode())
    tapeline.env["TAPELINE_USERS"] = "ada:long-password"
    login = basic("ada:long-password")
    for mode in (["record"], ["replay", "ada"]):
        with Server(tapeline, *mode, "--base-url", "0=https://api.example.test") as server:
            (base,) = server.facts["base_urls"]
            plain, tunnel, stranger = (http.client.HTTPConnection(server.address) for _ in range(3))
            tunnel.set_tunnel(base, headers=login)
            assert exchange(plain, f"http://{base}/a", headers=login) == (200, "/a")
            assert [exchange(tunnel, path) for path in ("/b", "/c")] == [(200, "/b"), (200, "/c")]
            assert exchange(stranger, f"http://{base}/d")[0] == 407
            for connection in (plain, tunnel, stranger):
                connection.close()
    assert [step["url"] for step in tapeline.steps()] == [f"https://api.example.test/{one}" for one in "abc"]
    assert [request.headers["host"] for request in mock.requests] == ["api.example.test"] * 3


def test_what_is_denied_stays_denied_by_way_of_a_base_url(tapeline, mock):
    tapeline.settings('serve.deny = ["api.example.test/admin"]')
    with Server(tapeline, "record", "--base-url", "0=https://api.example.test") as server:
        tunnel = http.client.HTTPConnection(server.address)
        tunnel.set_tunnel(*server.facts["base_urls"])
        assert "denied by serve.deny" in exchange(tunnel, "/admin")[1]
        tunnel.close()
    assert not mock.requests
