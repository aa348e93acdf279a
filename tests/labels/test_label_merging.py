"""Whatever the order of a page's changes and a spreadsheet's saves, no label vanishes."""

from dataclasses import replace
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from ruverbench_cli.labels.journal import Journal, JournalEntry, merge_sheet
from ruverbench_cli.labels.rows import LabelMark, LabelSlot

SLOT = LabelSlot("", "t0", "c1", "f0", "")
LABELS = st.sampled_from([True, False, "not_applicable", "cannot_decide"])
STEPS = st.one_of(
    st.tuples(st.sampled_from(["page", "type"]), LABELS),
    st.tuples(st.sampled_from(["open", "save"]), st.none()),
)


@settings(max_examples=500)
@given(st.lists(STEPS, max_size=14))
def test_a_save_keeps_what_it_has_not_seen_and_adds_what_was_typed(steps):
    journal = Journal(Path("labels.csv"))
    opened = last_saved = copy = journal.row(SLOT)
    for step, label in steps:
        held = journal.row(SLOT).mark
        if step == "page":
            journal.add(JournalEntry(SLOT, LabelMark((label,)), None))
        elif step == "type":
            copy = replace(copy, mark=LabelMark((label,)))
        elif step == "open":
            opened = last_saved = copy = journal.row(SLOT)
        else:
            (row,) = merge_sheet([copy], journal).rows
            if copy == last_saved:
                assert row.mark == held
            else:
                assert copy.mark.label in row.mark.labels
                assert held == opened.mark or set(held.labels) <= set(row.mark.labels)
            assert merge_sheet([copy], journal).rows == [row]
            last_saved = copy
