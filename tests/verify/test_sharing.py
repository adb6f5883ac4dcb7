"""A notebook is written by several processes, as when `notebook cancel` meets a running `verify`."""

import sqlite3
import threading
from contextlib import closing, contextmanager
from pathlib import Path

from horus_rules.lab.verify.notebook import Notebook

PATH = Path("notebook.sqlite")


@contextmanager
def another_writer():
    with closing(sqlite3.connect(PATH, check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        (done := threading.Timer(0.2, other.rollback)).start()
        try:
            yield
        finally:
            done.join()


def test_each_write_waits_for_another_writer():
    with another_writer():
        notebook = Notebook(PATH, create=True)
    with another_writer():
        number = notebook.add(state="queued")
    with another_writer():
        notebook.update(number, state="cancelled")
    assert notebook.state(number) == "cancelled"


def test_a_reader_does_not_wait_for_a_writer():
    number = Notebook(PATH, create=True).add(state="queued")
    with closing(sqlite3.connect(PATH)) as other:
        other.execute("BEGIN IMMEDIATE")
        other.execute("UPDATE experiments SET state = 'started'")
        assert Notebook(PATH).state(number) == "queued"
