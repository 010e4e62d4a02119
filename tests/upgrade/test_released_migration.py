"""Databases in use have already run the released migrations, so an edit to one would never reach them."""

import ast
import hashlib
from pathlib import Path

import pytest

MIGRATIONS = Path(__file__).parents[2] / "models_app" / "migrations"
#: Release 0.1.0 had the first, and 0.2.0 the rest.
RELEASED = {
    "0001_initial": "92a361b8254cd528",
    "0002_named_handlers_and_versioned_periods": "fbd7d3644b11a367",
    "0003_undo_silence_and_exact_sums": "eb21a03e7ce40947",
    "0004_recount_amounts": "4b77bb6504d39e45",
    "0005_index_active_arms": "e7ea5f46fef2a4f9",
    "0006_assigned_lists": "65238dec44ed7cbd",
    "0007_forms_once_and_user_trail": "9ca3cca54211307b",
    "0008_auto_by_default": "66b4ea784f6f918c",
    "0009_uploaded_lists": "99c2227986856b9f",
    "0010_fits": "0b89308534260b06",
    "0011_tidy_ids": "28b8db87d2b9f7bb",
    "0012_offers_and_limited_keys": "4d8ec30d073fc7f8",
    "0013_lists_and_control": "9f9f56a4a74e679b",
    "0014_published_keys": "3de5a58c7c0c8baa",
    "0015_finishing": "3fd50930eef0e690",
    "0016_outcome_worth": "019b2dcf3123a126",
    "0017_feed": "61fba04b192755fc",
    "0018_packed_arms": "1270c9147f25057f",
    "0019_visits": "f24cfc6b73637493",
    "0020_retention": "fa6a341a5bca7baa",
    "0021_smaller_ledger": "ef28df80704d3a8c",
    "0022_waits": "fb50ce142e48fb9c",
}


def fingerprint(source):
    """Ignores layout, comments, docstrings, and where Kaireon's own fields and helpers are imported from."""
    tree = ast.parse(source)
    own_names = {"models_app"} | {
        alias.asname or alias.name
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and (node.level or node.module.startswith("models_app"))
        for alias in node.names
    }
    return hashlib.sha256(repr(outline(tree, own_names)).encode()).hexdigest()[:16]


def outline(node, own_names):
    """The syntax tree as nested lists. It leaves out empty fields, since newer Pythons have more of them."""
    if isinstance(node, list):
        return [outline(item, own_names) for item in node if not is_import_or_docstring(item)]
    if not isinstance(node, ast.AST):
        return node
    if isinstance(node, ast.Attribute) and ast.unparse(node).partition(".")[0] in own_names:
        node = ast.Name(node.attr, node.ctx)
    fields = [(name, value) for name, value in ast.iter_fields(node) if value not in (None, [])]
    return [type(node).__name__, *([name, outline(value, own_names)] for name, value in fields)]


def is_import_or_docstring(node):
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or isinstance(node, ast.Import | ast.ImportFrom)


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_migration_has_not_been_edited(name):
    source = (MIGRATIONS / f"{name}.py").read_text("utf-8")
    assert fingerprint(source) == RELEASED[name], "Put the change in a new migration."


def test_a_helper_may_move_but_its_call_may_not_change():
    released = fingerprint("import models_app.core.clock\nat = models_app.core.clock.now(0)")
    assert fingerprint("from models_app.time import clock\nat = clock.now(0)  # moved") == released
    assert fingerprint("from models_app.time import now\nat = now(0)") == released
    assert fingerprint("from models_app.time import now\nat = now(1)") != released
    assert fingerprint("from models_app.time import later\nat = later(0)") != released
