"""What is particular to the `sql` source, on SQLite and on a PostgreSQL that the tests start."""

import asyncio
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import anyio
import psycopg
import pytest
from pydantic import ValidationError

from heartbeatd.adapter import Failure, NeedsOperator, Transient
from tests.fakes.tls import issue
from tests.support.driver import Driver
from tests.support.programs import require
from tests.web.site import free_port
from tests.worlds.sql import execute

PASSWORD = "dummy-private"
COUNTING = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "
DISKS = ["CREATE TABLE disks (name text, used integer)", "INSERT INTO disks VALUES ('root', 50)"]


class Sqlite:
    def __init__(self, folder):
        self.file = folder / "my 100% ?data#.db"
        self.url = f"sqlite:///{self.file.name}"

    def run(self, statement):
        execute(self.file, statement)

    def is_counting(self):
        frames = sys._current_frames().values()
        return any(frame.f_code.co_name in ("_ask", "is_set") for frame in frames)


class Postgres:
    def __init__(self, sockets, port=5432):
        self.folder, self.port = Path(sockets), port
        self.url = f"postgresql://owner:{PASSWORD}@/postgres?port={port}&host={quote(str(sockets))}"

    def run(self, statement):
        with psycopg.connect(self.url) as db:
            result = db.execute(statement)
            return result.description and result.fetchall()

    def is_counting(self):
        return self.run("SELECT 1 FROM pg_stat_activity WHERE state = 'active' AND query LIKE 'FETCH%'")


@pytest.fixture(scope="module")
def cluster():
    """It listens on a socket in its own folder, and with TLS on a loopback port."""
    programs = Path(require("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin")))).resolve().parent
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(PASSWORD)
        run(
            "initdb",
            "-U",
            "owner",
            "--pwfile=password",
            "-Ascram-sha-256",
            "-EUTF8",
            "--no-sync",
            "--no-locale",
        )
        port, key = free_port(), issue(Path(folder))[1]
        key.chmod(0o600)
        shutil.chown(key, user or os.geteuid())
        tls = f"-l -c ssl_cert_file={key} -c ssl_key_file={key}"
        run("pg_ctl", "-l", "log", "-o", f"-F -h 127.0.0.1 -p {port} -k {folder} {tls}", "start")
        try:
            yield Postgres(folder, port)
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture
def postgres(cluster):
    cluster.run(";".join(["DROP SCHEMA public CASCADE", "CREATE SCHEMA public", *DISKS]))
    return cluster


@pytest.fixture
def sqlite(tmp_path):
    db = Sqlite(tmp_path)
    for statement in DISKS:
        db.run(statement)
    return db


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def db(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def watch(tmp_path):
    def source(url, query="SELECT * FROM disks", **keys):
        return Driver({"kind": "sql", "url": url, "query": query, **keys}, folder=tmp_path)

    return source


async def failure_of(source):
    with pytest.raises(Failure) as failure:
        await source.poll()
    assert PASSWORD not in str(failure.value)
    return failure.value


async def test_all_three_gates_work(db, watch):
    query = "-- a remark\n/* another */ select * from disks where name like '%o%';"
    gates = [{}, {"id": "name"}, {"id": "name", "where": "used > 90"}]
    sources = [watch(db.url, query, **keys) for keys in gates]
    assert [await source.poll() for source in sources] == [[], [], []]
    db.run("INSERT INTO disks VALUES ('home', 95)")
    for source in sources:
        (item,) = await source.poll()
        assert "home" in item.text and "95" in item.text
        assert await source.poll() == []


@pytest.mark.parametrize("gate", [{}, {"id": "name"}, {"id": "name", "where": "used > 9"}])
async def test_a_quiet_poll_returns_the_same_cursor(sqlite, watch, gate):
    source = watch(sqlite.url, **gate)
    await source.poll()
    first = await source._adapter.changes(None)
    assert (await source._adapter.changes(first.cursor)).cursor is first.cursor


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM disks",
        "/* select */ UPDATE disks SET used = 0 RETURNING *",
        "SELECT 1; DELETE FROM disks",
        "SELECT 1; COMMIT; DELETE FROM disks",
        "WITH one AS (SELECT 1) DELETE FROM disks RETURNING *",
        "WITH gone AS (DELETE FROM disks RETURNING *) SELECT * FROM gone",
        "SELECT * INTO copy FROM disks",
        "CREATE TEMP TABLE copy AS SELECT 1",
        "PRAGMA user_version = 7",
        "ATTACH '{folder}/copy' AS copy",
        "VACUUM INTO '{folder}/copy'",
    ],
)
async def test_a_query_that_writes_is_refused(db, watch, tmp_path, query):
    witness = watch(db.url)
    await witness.poll()
    failure = await failure_of(watch(db.url, query.format(folder=tmp_path)))
    assert isinstance(failure, NeedsOperator) and "`query`" in str(failure)
    assert await witness.poll() == []
    assert not (tmp_path / "copy").exists()


@pytest.mark.parametrize(
    ("query", "keys", "message"),
    [
        ("SELECT usde FROM disks", {}, "usde"),
        ('SELECT name FROM disks WHERE "usde" < 90', {}, "usde"),
        ("SELECT name, used AS name FROM disks", {}, 'two columns named "name"'),
        ("SELECT * FROM disks WHERE used < 0", {"id": "nmae"}, "one of name, used"),
        ("SELECT * FROM disks WHERE used < 0", {"id": "name", "where": "usde > 1"}, 'did you mean "used"'),
        ("SELECT name, '95' AS used FROM disks", {"id": "name", "where": "used > 90"}, "number as text"),
        (COUNTING + "SELECT i FROM n", {}, "over 200,000 rows"),
        (COUNTING + f"SELECT '{'x' * 20_000}' FROM n", {}, "32 MiB"),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_mistakes_are_named(db, watch, query, keys, message):
    assert message in str(await failure_of(watch(db.url, query, **keys)))


async def test_a_query_really_stops_at_the_deadline(db, watch):
    async def until(counting):
        with anyio.fail_after(60):
            while bool(db.is_counting()) != counting:  # noqa: ASYNC110 (it runs outside the loop)
                await anyio.sleep(0.005)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(watch(db.url, COUNTING + "SELECT count(*) FROM n").poll)
        await until(counting=True)
        tasks.cancel_scope.cancel()
    await until(counting=False)


class TestSqlite:
    async def test_a_missing_file_is_not_created(self, watch, tmp_path):
        assert "cannot open" in str(await failure_of(watch("sqlite:///absent.db")))
        assert not (tmp_path / "absent.db").exists()

    async def test_a_file_that_is_no_database_is_named(self, watch, tmp_path):
        (tmp_path / "notes.db").write_text("name,used\n" * 50)
        assert "notes.db (file is not a database)" in str(await failure_of(watch("sqlite:///notes.db")))

    async def test_it_reads_beside_a_writer_and_reads_any_value(self, sqlite, watch):
        query = "SELECT name, x'00ff' raw, CAST(x'61ff' AS text) bad, value FROM disks, json_each('[1]')"
        with closing(sqlite3.connect(sqlite.file)) as writer:
            writer.executescript("PRAGMA journal_mode = WAL; BEGIN; DELETE FROM disks")
            (item,) = await watch(sqlite.url, query, id="name", where="value = 1").poll()
        assert "raw 2 bytes with SHA-256" in item.text and "bad a\ufffd" in item.text

    async def test_another_database_takes_a_baseline_in_which_ids_are_new(self, sqlite, watch, tmp_path):
        other, secret = tmp_path / "other.db", tmp_path / "url"
        shutil.copy(sqlite.file, other)
        execute(other, "UPDATE disks SET name = 'other ' || name")
        source = watch({"file": "url"}, id="name")
        for file, wholesale in ((sqlite.file, 0), (other, 1)):
            secret.write_text(f"sqlite:///{file}\n")
            assert [len(await source.poll()), len(source.notices)] == [wholesale, wholesale]
            execute(file, "INSERT INTO disks VALUES ('new', 1)")
            assert len(await source.poll()) == 1


class TestPostgres:
    async def test_its_types_compare_as_expected(self, postgres, watch):
        query = """SELECT gen_random_uuid() AS id, 12.50 AS amount, 7::numeric AS whole, true AS open,
            date '2020-01-01' AS due, timestamptz '2020-01-01 12:00+02' AS at, interval '2d' AS age,
            NULL AS paid, '{"depth": 3}'::jsonb AS data, ARRAY[1.5] AS list, 'NaN'::numeric AS odd"""
        where = """amount > 12.4 and whole / 2 = 3.5 and open and due < date('now') and paid is null
            and at = '2020-01-01T10:00:00Z' and age > 86400 and data ->> 'depth' = 3 and list ->> 0 = 1.5"""
        (item,) = await watch(postgres.url, query, id="id", where=where).poll()
        assert "amount 12.5, whole 7, open true, due 2020-01-01" in item.text

    async def test_a_function_cannot_write(self, postgres, watch):
        postgres.run("CREATE FUNCTION wipe() RETURNS int AS 'DELETE FROM disks RETURNING 1' LANGUAGE sql")
        assert "only reads" in str(await failure_of(watch(postgres.url, "SELECT wipe()")))
        assert postgres.run("SELECT name FROM disks") == [("root",)]

    async def test_an_error_quotes_no_row(self, postgres, watch):
        postgres.run(f"UPDATE disks SET name = '{PASSWORD}'")
        failure = await failure_of(watch(postgres.url, "SELECT name::int FROM disks"))
        assert "InvalidTextRepresentation" in str(failure)

    @pytest.mark.parametrize(
        ("old", "new", "kind", "message"),
        [
            (PASSWORD, f"{PASSWORD}2", NeedsOperator, "user or password"),
            (PASSWORD, f"{PASSWORD}%zz", NeedsOperator, "percent-encode"),
            ("/postgres?", "/absent?", NeedsOperator, "no such database"),
            ("&host=", "&port=1&host=", Transient, "cannot connect"),
        ],
    )
    async def test_a_failed_connection_says_why(self, postgres, watch, old, new, kind, message):
        failure = await failure_of(watch(postgres.url.replace(old, new), "SELECT 1"))
        assert isinstance(failure, kind) and message in str(failure)

    async def test_a_new_password_keeps_the_place(self, postgres, watch):
        postgres.run("DROP ROLE IF EXISTS reader; CREATE ROLE reader LOGIN PASSWORD 'dummy-other' SUPERUSER")
        old = watch(postgres.url, id="name")
        new = watch(postgres.url.replace(f"owner:{PASSWORD}", "reader:dummy-other"), id="name")
        await old.poll()
        postgres.run("INSERT INTO disks VALUES ('home', 1)")
        new.stored_cursor = old.stored_cursor
        assert (len(await new.poll()), new.settings.identity()) == (1, old.settings.identity())
        assert PASSWORD not in f"{old.settings!r} {old.settings.identity()} {old.stored_cursor}"


async def test_a_missing_root_certificate_is_not_called_a_missing_database(watch):
    async def offer_tls(reader, writer):
        with closing(writer):
            await reader.read(8)
            writer.write(b"S")
            await reader.read()

    async with await asyncio.start_server(offer_tls, "127.0.0.1", 0) as server:
        address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        with pytest.raises(NeedsOperator, match="sslrootcert"):
            await watch(f"postgresql://owner@{address}/shop?sslmode=verify-full&gssencmode=disable").poll()


@pytest.mark.parametrize(
    ("host", "mode", "ca_file", "says"),
    [
        ("127.0.0.1", "prefer", "own", "root"),
        ("127.0.0.1", "disable", "other", "certificate check; check `ca_file`"),
        ("127.0.0.1", "prefer", "missing", "correct `ca_file`"),
        ("db.acme.example", "require", "own", "certificate check; check `ca_file`"),
        ("db.acme.example", "verify-ca", "own", "root"),
    ],
)
async def test_a_ca_file_makes_postgres_prove_who_it_is(postgres, tmp_path, host, mode, ca_file, says):
    files = {"own": postgres.folder / "ca.pem", "other": issue(tmp_path)[0], "missing": "no.pem"}
    url = f"postgresql://owner:{PASSWORD}@{host}:{postgres.port}/postgres?hostaddr=127.0.0.1&sslmode={mode}"
    table = {"kind": "sql", "url": url, "query": "SELECT * FROM disks", "ca_file": files[ca_file]}
    source = Driver(table | {"expect_empty": True}, folder=tmp_path)
    assert says in (str(await failure_of(source)) if "ca_file" in says else (await source.poll())[0].text)


async def test_without_psycopg_it_names_the_extra(watch, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    assert "heartbeatd[postgres]" in str(await failure_of(watch(Postgres(tmp_path).url)))


async def test_another_kind_of_database_is_refused(watch, monkeypatch):
    url = f"mysql://owner:{PASSWORD}@127.0.0.1/shop"
    with pytest.raises(ValidationError, match="expected sqlite:///PATH"):
        watch(url)
    monkeypatch.setenv("SHOP_URL", url)
    assert "SHOP_URL does not hold" in str(await failure_of(watch({"env": "SHOP_URL"})))
