"""The list of refused senders, and what admits one."""

import shlex
import sqlite3
import time
import tomllib
from contextlib import closing
from ipaddress import ip_address

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from sqlalchemy import update

from dicom_node.config.settings import Settings
from dicom_node.receive import admission
from dicom_node.receive.refusals import RefusalRecorder
from dicom_node.receive.remedy import caller_of, remedy
from dicom_node.store import refused_senders, schema
from dicom_node.store.database import Store
from dicom_node.store.refused_senders import DAYS, MOST, Caller
from tests.support.peers import RawSender
from tests.support.tools import wait_for

SETTINGS = Settings(senders=["CR1@192.0.2.1"])


@pytest.fixture
def store(tmp_path, database):
    with closing(Store(tmp_path / "data", database, create=True)) as opened:
        yield opened


def times(store):
    with store.reading() as connection:
        return {one.caller: one.times for one in refused_senders.listed(connection)}


def test_nodes_keep_one_list_in_which_a_noisy_address_pushes_out_only_its_own(store):
    first, second = RefusalRecorder(store, SETTINGS), RefusalRecorder(store, SETTINGS)
    quiet, retrying = Caller("QUIET", "192.0.2.2"), Caller("RETRYING", "192.0.2.3")
    for _ in range(500):
        first.note(retrying)
        second.note(retrying)
    for number in range(1000):
        first.note(Caller(f"NOISE{number}", "192.0.2.4"))
    first.note(quiet)
    first.step()
    second.step()
    for number in range(2 * MOST):
        second.note(Caller(f"MORE{number}", "192.0.2.4"))
        second.step()
    listed = times(store)
    assert (len(listed), listed[quiet], listed[retrying]) == (MOST, 1, 1000)
    assert Caller(f"MORE{2 * MOST - 1}", "192.0.2.4") in listed


def test_sender_leaves_the_list_once_it_is_admitted_or_has_long_given_up(store):
    old, admitted, left = Caller("OLD", "192.0.2.2"), Caller("CR1", "192.0.2.1"), Caller("CR1", "cert:cr1.example")
    with store.writing() as connection:
        refused_senders.add(connection, {old: 1})
        connection.execute(update(schema.refused_senders).values(last_at=time.time() - DAYS * 86400 - 60))
        refused_senders.add(connection, {admitted: 1, left: 1})
    RefusalRecorder(store, SETTINGS).step()
    assert times(store) == {left: 1}


def test_listener_answers_while_the_database_is_locked_and_no_refusal_is_lost(start_node, light):
    node = start_node("--sender", "CR1@127.0.0.1", *light)
    with closing(sqlite3.connect(node.data / "node.sqlite", timeout=30, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        for title in [*[b"STRANGER"] * 20, b"CR1"]:
            with RawSender(node.port, title) as sender:
                assert sender.answer[:1] == (b"\x02" if title == b"CR1" else b"\x03")
    wait_for(lambda: times(node.store) == {Caller("STRANGER", "127.0.0.1"): 20})


@given(st.from_regex(r"[!-\[\]-~]([ -\[\]-~]{0,14}[!-\[\]-~])?", fullmatch=True).filter(lambda title: title != "*"))
@example("-x @cert:y")
@example("A\"]'`$(x)` #")
def test_remedy_admits_that_sender_alone_whatever_its_title(title):
    flag, entry = remedy(admission.senders(SETTINGS), Caller(title, "192.0.2.9"))
    assert shlex.split(flag, comments=True) == ["--sender", f"{title}@192.0.2.9"]
    allowed = Settings(**tomllib.loads(f"senders = [{entry}]")).senders
    admitted = [admission.admits(allowed, one, ip_address("192.0.2.9"), []) for one in (title, f"{title}2")]
    assert admitted == [True, False]


def test_first_remedy_does_not_lock_this_machine_out():
    _, entry = remedy(admission.senders(Settings()), Caller("CR1", "192.0.2.9"))
    allowed = admission.senders(Settings(**tomllib.loads(f"senders = [{entry}]")))
    assert all(admission.admits(allowed, "CR1", ip_address(one), []) for one in ("192.0.2.9", "127.0.0.1", "::1"))


def test_sender_with_a_certificate_is_named_by_it_if_the_settings_can_hold_the_name():
    address = ip_address("192.0.2.9")
    assert caller_of("CR1", address, ["cert:a@b", "cert:röntgen 1"]) == ("CR1", "cert:röntgen 1")
    assert caller_of("CR1", address, ["cert:a\nb", "cert:" + "a" * 200]) == ("CR1", "192.0.2.9")
