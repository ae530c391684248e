import pytest

from tapeline._record.no_proxy import NoProxy


@pytest.mark.parametrize(
    ("text", "covered", "not_covered"),
    [
        ("example.com", ["example.com", "a.Example.com."], ["myexample.com"]),
        (" .a.test , *.b.test c.test", ["a.test", "x.a.test", "x.b.test", "c.test"], ["d.test"]),
        ("a.test,*", ["b.test", "::1"], []),
        ("10.0.0.1/8", ["10.9.9.9"], ["11.0.0.1", "ten.test", "::1"]),
        ("10.0.0.1", ["10.0.0.1"], ["110.0.0.1", "10.0.0.2"]),
        ("a.test:443,b.test:80,10.0.0.1:443,10.0.0.2:80", ["a.test", "10.0.0.1"], ["b.test", "10.0.0.2"]),
        ("::1,[fd00::2],[fd00::3]:443,[fd00::4]:80", ["0:0:0:0:0:0:0:1", "fd00::2", "fd00::3"], ["fd00::4"]),
        ("fd00::/16,[fd01::]/16", ["fd00::9", "fd01::9"], ["fd02::9", "10.0.0.1"]),
        ("https://a.test,http://b.test", ["a.test"], ["b.test"]),
        (",.,:,10.0.0.0/99,[,[x]", [], ["a.test", "10.0.0.0"]),
    ],
)
def test_which_hosts_go_around_the_parent(text, covered, not_covered):
    hosts = covered + not_covered
    assert [host for host in hosts if NoProxy(text).covers("https", host, 443)] == covered
