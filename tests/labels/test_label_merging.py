"""Two people, the page and a spreadsheet that stays open, in any order, against a plain model."""

import os
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from tempfile import mkdtemp

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from ruverbench_cli.benchmark.catalog import load_judgeable
from ruverbench_cli.benchmark.release import Release
from ruverbench_cli.labels.merging import Edit, read_label_files
from ruverbench_cli.labels.rows import as_labels, as_word
from ruverbench_cli.labels.sample import Sampling
from ruverbench_cli.labels.session import ReviewSession
from tests.support.files import labelled_tasks, write_jsonl
from tests.support.team import read_sheet, save_sheet

NOBODY = ""
NAMED = st.sampled_from(["ann", "bo"])
ANYONE = st.sampled_from(["ann", "bo", NOBODY])
WORDS = st.sampled_from(["yes", "no", "n/a"])


@dataclass
class Person:
    """What the rules say of one person's label, told from who did what and not from the files."""

    answers: set = field(default_factory=set)
    in_page: set = field(default_factory=set)
    page_is_newer_than_copy: bool = False
    typed_since_page: bool = False
    opened: set = field(default_factory=set)
    last_saved: set = field(default_factory=set)
    has_typed: bool = False

    def answer_in_page(self, answers):
        self.answers = self.in_page = answers
        self.page_is_newer_than_copy, self.typed_since_page = True, False

    def open(self):
        self.opened = self.last_saved = self.answers
        self.page_is_newer_than_copy = False

    def save(self, typed):
        if typed == self.last_saved or not (typed or self.opened):
            return
        if typed == self.opened:
            # An older copy would look the same.
            self.answers = self.answers | typed
        else:
            unseen = self.in_page if self.page_is_newer_than_copy else set()
            self.answers = (self.answers & unseen) | typed
        self.last_saved, self.typed_since_page, self.has_typed = typed, True, True


def words(cell):
    return set(map(as_word, as_labels(cell)))


class Team(RuleBasedStateMachine):
    def __init__(self, sampling):
        super().__init__()
        self.sampling, self.clock = sampling, count(1)
        self.path = Path(mkdtemp(dir=".")) / "labels.csv"
        self.people = {name: Person() for name in ("ann", "bo", NOBODY)}
        self.restart()
        self.template = read_sheet(self.path)[0] | {"annotator": ""}
        self.reopen()

    @rule()
    def restart(self):
        self.session = ReviewSession(self.path, [], lambda: self.sampling, is_served=True)

    @rule(name=ANYONE, word=st.one_of(WORDS, st.just("")))
    def answer_in_page(self, name, word):
        (item,) = self.session.items
        self.session.record(item, name or self.session.owner, Edit(as_labels(word)), None)
        self.people[name].answer_in_page(words(word))

    @rule()
    def reopen(self):
        self.copy = [{"annotator": ""} | row for row in read_sheet(self.path)]
        for person in self.people.values():
            person.open()
        # A new row that repeats what its person typed in an earlier one passes for an older copy.
        self.may_start = {
            name
            for name, person in self.people.items()
            if not (person.has_typed or self.row_of(name))
        }

    @rule()
    def save(self):
        save_sheet(self.copy, self.path)
        os.utime(self.path, (now := next(self.clock), now))
        without_the_page = self.scored()
        self.session.sync()
        assert self.scored() == without_the_page

    @rule(name=ANYONE, word=st.one_of(WORDS, st.just("")))
    def type_in_own_row(self, name, word):
        # A nameless answer in place of somebody's typed row may pass for that row without its name.
        gone = [each for each, p in self.people.items() if p.has_typed and not self.row_of(each)]
        if (row := self.row_of(name)) and (name or not gone):
            row["label"] = word
            self.people[name].save(words(word))
            self.save()

    @rule(name=NAMED, word=WORDS)
    def add_a_row(self, name, word):
        if self.starts(name):
            self.copy.append(self.template | {"annotator": name})
            self.type_in_own_row(name, word)

    @rule(name=NAMED, other=ANYONE, word=WORDS)
    def type_over_a_row(self, name, other, word):
        if (row := self.row_of(other)) and self.starts(name):
            row["annotator"] = name
            if other == NOBODY and (nobody := self.people[NOBODY]).typed_since_page:
                nobody.answer_in_page(nobody.in_page)
            self.type_in_own_row(name, word)

    @rule(name=NAMED, first=WORDS, then=WORDS, reopens=st.booleans())
    def type_and_add_a_name_later(self, name, first, then, reopens):
        self.type_in_own_row(NOBODY, first)
        if reopens:
            self.reopen()
        self.type_over_a_row(name, NOBODY, then)

    @initialize(word=st.one_of(st.none(), WORDS))
    def begin_without_a_name(self, word):
        if word:
            self.answer_in_page(NOBODY, word)

    @rule(name=NAMED)
    def delete_a_row(self, name):
        if (row := self.row_of(name)) and len(self.copy) > 1:
            self.copy.remove(row)
            self.save()

    @rule()
    def delete_the_names(self):
        self.copy = [row | {"annotator": ""} if row["label"] else row for row in self.copy]
        self.save()
        self.reopen()

    def starts(self, name):
        may = name in self.may_start
        self.may_start.discard(name)
        return may

    def row_of(self, name):
        return next((row for row in self.copy if row["annotator"] == name), None)

    def scored(self):
        problems = []
        rows = read_label_files([self.path], problems)
        assert not [problem for problem in problems if problem.fatal]
        return {row.annotator: words(row.mark.label_cell) for row in rows if row.mark.labels}

    @invariant()
    def everyone_has_their_own_answer_once(self):
        expected = {name or "labels": p.answers for name, p in self.people.items() if p.answers}
        rows = [row for row in read_sheet(self.path) if row["label"]]
        in_sheet = {row.get("annotator") or "labels": words(row["label"]) for row in rows}
        assert (self.session.problem, self.scored(), in_sheet) == ("", expected, expected)


def test_labels_follow_the_rules_in_any_order(monkeypatch):
    monkeypatch.setattr("ruverbench_cli.labels.sheet._SETTLE_SECONDS", 0)
    tasks = Path(write_jsonl("tasks.jsonl", labelled_tasks(1, 1)))
    sampling = Sampling(load_judgeable(Release(None), None, tasks, [], False, None), None, 0, set)
    options = settings(max_examples=100, stateful_step_count=25)
    run_state_machine_as_test(lambda: Team(sampling), settings=options)
