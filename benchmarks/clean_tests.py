"""200 tests that leak nothing, under the pytest plugin: a failure is a false alarm."""

import asyncio
import csv
import dataclasses
import decimal
import hashlib
import io
import json
import logging
import os
import pickle
import socket
import sqlite3
import subprocess
import sys
import unittest
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock
from xml.etree import ElementTree

import numpy as np
import pytest

from programs import PROGRAMS, build, names_in

pytestmark = pytest.mark.no_leak
sizes = pytest.mark.parametrize("size", [1, 7, 50, 300, 1500, 4000])
# All but the one that needs PyArrow.
CLEAN = [n for n in names_in("curves") if not PROGRAMS[n].leaks and "bundled" not in n]


@pytest.fixture
def program(name: str, seed: int) -> Callable[[], object]:
    return build(name, seed)


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("name", CLEAN)
def test_program(program: Callable[[], object]) -> None:
    assert program() is None


@sizes
def test_printing(size: int) -> None:
    assert sys.stdout.write("x" * size + "\n") == size + 1


@sizes
def test_capsys(size: int, capsys: pytest.CaptureFixture[str]) -> None:
    print("x" * size)
    assert len(capsys.readouterr().out) == size + 1
    print("left unread", file=sys.stderr)


@sizes
def test_capfd(size: int, capfd: pytest.CaptureFixture[str]) -> None:
    assert os.write(1, b"x" * size) == size


@sizes
def test_logging(size: int) -> None:
    log = logging.getLogger("service")
    log.error("failed: %s", "x" * size, exc_info=ValueError(size))
    assert log.isEnabledFor(logging.ERROR)


@sizes
def test_caplog(size: int, caplog: pytest.LogCaptureFixture) -> None:
    with caplog.at_level(logging.INFO):
        logging.getLogger("service").info("x" * size)
    assert caplog.messages == ["x" * size]


@sizes
@pytest.mark.filterwarnings("always")
def test_warnings(size: int) -> None:
    warnings.warn("x" * size, DeprecationWarning, stacklevel=1)
    with pytest.warns(UserWarning):
        warnings.warn("old", stacklevel=1)


@sizes
def test_raises(size: int) -> None:
    with pytest.raises(ValueError, match="literal") as raised:
        int("x" * size)
    assert raised.traceback


@sizes
def test_monkeypatch(size: int, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("SETTING", "x" * size)
    monkeypatch.setattr(csv, "QUOTE_ALL", size)
    assert len(os.environ["SETTING"]) == size


@sizes
def test_tmp_path(size: int, tmp_path: Path) -> None:
    (tmp_path / "folder").mkdir()
    assert (tmp_path / "folder/file").write_bytes(bytes(size)) == size


@sizes
def test_mock(size: int) -> None:
    with mock.patch("os.getcwd", return_value=size) as getcwd:
        assert os.getcwd() == size  # type: ignore[comparison-overlap]  # noqa: PTH109
    getcwd.assert_called_once()


@sizes
def test_json_and_pickle(size: int) -> None:
    data = {str(number): [number, 0.5] for number in range(size)}
    assert pickle.loads(pickle.dumps(json.loads(json.dumps(data)))) == data


@sizes
def test_xml_and_csv(size: int) -> None:
    tree, text = ElementTree.fromstring("<a>" + "<b c='d'/>" * size + "</a>"), io.StringIO()
    csv.writer(text).writerows(element.attrib.values() for element in tree)
    assert text.getvalue() == "d\r\n" * size


@sizes
def test_numpy(size: int) -> None:
    assert np.sort(np.random.default_rng().random((size, 8)), axis=0).mean() == pytest.approx(
        0.5, 1
    )


@pytest.fixture(scope="module")
def database() -> Iterator[sqlite3.Connection]:
    connection = sqlite3.connect(":memory:")
    connection.execute("create table item (value blob)")
    yield connection
    connection.close()


@sizes
def test_database(size: int, database: sqlite3.Connection) -> None:
    assert database.execute("insert into item values (?)", [bytes(size)]).rowcount == 1
    database.rollback()


@sizes
def test_sockets(size: int) -> None:
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(bytes(size))
        assert len(theirs.recv(size)) == size


@sizes
def test_threads(size: int) -> None:
    with ThreadPoolExecutor(2) as pool:
        assert len(set(pool.map(lambda n: hashlib.sha256(bytes(n)).digest(), [size, 0]))) == 2


@sizes
def test_subprocess(size: int) -> None:
    assert len(subprocess.run(["cat"], input=bytes(size), capture_output=True).stdout) == size


@sizes
def test_asyncio(size: int) -> None:
    assert asyncio.run(asyncio.wait_for(asyncio.sleep(0, bytes(size)), 60)) == bytes(size)


@sizes
def test_new_classes(size: int) -> None:
    point = dataclasses.make_dataclass("Point", [("x", decimal.Decimal)])
    assert point(decimal.Decimal(size)) == point(size)


@sizes
def test_properties(size: int, record_property: Callable[[str, object], None]) -> None:
    record_property("payload", text := "x" * size)
    assert len(text) == size


class TestUnittest(unittest.TestCase):
    def setUp(self) -> None:
        self.items = list(range(100))

    def test_set_up(self) -> None:
        self.assertEqual(self.items.pop(), 99)

    def test_clean_up(self) -> None:
        self.addCleanup(self.items.clear)
        self.assertIn(5, self.items)

    def test_logs(self) -> None:
        with self.assertLogs():
            logging.error("seen")

    def test_raises(self) -> None:
        self.assertRaises(IndexError, self.items.__getitem__, 100)

    def test_warns(self) -> None:
        self.assertWarns(UserWarning, warnings.warn, "old")

    def test_subtests(self) -> None:
        for item in self.items[:3]:
            with self.subTest(item):
                self.assertLess(item, 3)
