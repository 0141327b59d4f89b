import pytest

from kiosko_platform.sources.connecting import SourceError
from kiosko_platform.sources.database.url import DatabaseUrl, parse_url

SOCKET = {"unix_socket": "/s"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("postgresql://ana:a%2Fb@db:6432/shop", DatabaseUrl("postgres", "shop", "db", 6432, "ana", "a/b")),
        (" postgres://ana:p@ss%zz@db/shop\n", DatabaseUrl("postgres", "shop", "db", None, "ana", "p@ss%zz")),
        ("postgresql+psycopg2://ana@[::1]/shop", DatabaseUrl("postgres", "shop", "::1", None, "ana")),
        ("postgresql:///shop?host=/run/pg&a=b", DatabaseUrl("postgres", "shop", "/run/pg", options={"a": "b"})),
        ("mariadb+pymysql://db/shop?user=ana&password=x", DatabaseUrl("mysql", "shop", "db", None, "ana", "x")),
        ("mysql://ana@/shop?unix_socket=/s", DatabaseUrl("mysql", "shop", "localhost", None, "ana", "", SOCKET)),
        ("postgres://db/shop?password=a+b%20c", DatabaseUrl("postgres", "shop", "db", password="a+b c")),
        ("postgres://db?dbname=shop&port=6543", DatabaseUrl("postgres", "shop", "db", 6543)),
        ("postgres://ana:a[b]c[@[::1]/shop", DatabaseUrl("postgres", "shop", "::1", None, "ana", "a[b]c[")),
        ("sqlite:///till.db", DatabaseUrl("sqlite", "till.db")),
        ("sqlite:////srv/till #1.db", DatabaseUrl("sqlite", "/srv/till #1.db")),
    ],
)
def test_urls_as_other_tools_write_them_are_read(text, expected):
    assert parse_url(text, "SHOP_DB") == expected


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://ana:hunter2/x@db/shop",
        "postgresql://ana:12/hunter2@db/shop",
        "postgresql://ana:1#hunter2@db/shop",
        "postgresql://ana:a@hunter2?x@db/shop",
        "postgresql://ana:hunter2",
        "postgresql://ana:hunter2@/shop",
        "mysql://ana:hunter2@db..example.org/shop",
        "oracle://ana:hunter2@db/shop",
        "host=db password=hunter2",
        "mysql://ana:hunter2@db/shop?port=99999",
        "sqlite://hunter2.db",
    ],
)
def test_a_malformed_url_is_refused_without_being_quoted(text):
    with pytest.raises(SourceError, match="SHOP_DB holds no database URL") as refusal:
        parse_url(text, "SHOP_DB")
    assert "hunter2" not in str(refusal.value)


def test_a_postgresql_url_with_no_host_takes_that_of_the_environment(monkeypatch):
    monkeypatch.delenv("PGHOST", raising=False)
    assert parse_url("postgresql:///shop?hostaddr=127.0.0.1", "SHOP_DB").host == "127.0.0.1"
    monkeypatch.setenv("PGHOST", "db")
    assert parse_url("postgresql:///shop", "SHOP_DB") == DatabaseUrl("postgres", "shop", "db")


@pytest.mark.parametrize("text", ["mysql://db/shop?ssl_ca=", "postgresql://db/shop?sslmode=&a=b"])
def test_an_empty_tls_option_is_refused(text):
    with pytest.raises(SourceError, match="empty TLS option"):
        parse_url(text, "SHOP_DB")


def test_a_password_shows_in_no_repr_and_no_message():
    url = parse_url("mysql://ana:hunter2@db/shop?sslpassword=swordfish", "SHOP_DB")
    assert "hunter2" not in repr(url)
    assert url.scrubbed("bad hunter2 or swordfish.\nDETAIL: more") == "bad *** or ***"
