import re
from dataclasses import fields
from pathlib import Path

import pytest

from movielens_assets.common.errors import RecipeError
from movielens_assets.config.recipe import Recipe


@pytest.mark.parametrize(
    ("assignment", "value"),
    [
        ("ties=file", "file"),
        (' ties = "file" ', "file"),
        ("history_length=20", 20),
        ("session_gap_minutes=30", 30.0),
        ("session_gap_minutes=None", None),
        ("rating_range=[0.5, 5]", [0.5, 5]),
        ("rating_range=1,5", [1, 5]),
        ("rating_range=fitted", None),
        ("events={view=0, 'a.b'=0.5}", {"view": 0, "a.b": 0.5}),
        ("columns={user='None', time='12'}", {"user": "none", "time": "12"}),
        ("columns={user=2, movie=1}", {"movie": "1", "user": "2"}),
        ("user_columns=country,plan", ["country", "plan"]),
        ('movie_columns=["brand"]', ["brand"]),
        ("encoding=1251", "cp1251"),
        ("extend_encoders=0123456789012e45", "0123456789012e45"),
    ],
)
def test_assignments(assignment, value):
    recipe = Recipe().with_assignments([assignment])
    assert getattr(recipe, assignment.split("=")[0].strip()) == value
    assert Recipe().with_assignments(recipe.changes().split()) == recipe


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("history_lenght=3", "'history_lenght'. Did you mean history_length"),
        ("history_length", "KEY=VALUE"),
        ("history_length=0", "history_length must be"),
        ("history_length=2.5", "history_length must be"),
        ("history_length=true", "history_length must be"),
        ("columns.item=sku", "columns must be a column's name or position for user, movie"),
        ("columns.time=none", "columns must be"),
        ("events={view=some}", "events must be a table"),
        ("encoding=hex", "encoding must be a codec"),
        ("seed=-1", "seed must be"),
        ("ties=random", "hash or file or movie_id"),
        ("session_gap_minutes=nan", "session_gap_minutes must be"),
        ("rating_range=5,1", "rating_range must be"),
        ("extend_encoders=../x", "extend_encoders must be"),
    ],
)
def test_mistakes_name_the_key(assignment, message):
    with pytest.raises(RecipeError, match=message):
        Recipe().with_assignments([assignment])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_as_notepad_saves_it(tmp_path, encoding):
    path = tmp_path / "recipe.toml"
    path.write_bytes('# séance\r\nsession_gap_minutes = 30\r\nties = "file"'.encode(encoding))
    assert Recipe.from_file(path).version == Recipe(session_gap_minutes=30.0, ties="file").version


def test_a_key_with_a_dot_changes_one_entry():
    recipe = Recipe().with_assignments(["columns.user=Buyer No.", "columns.time=0", "events.view=0.5"])
    assert (recipe.columns, recipe.events) == ({"user": "Buyer No.", "time": "0"}, {"view": 0.5})
    assert Recipe().with_assignments(recipe.assignments()) == recipe


def test_a_bad_file_is_named(tmp_path):
    path = tmp_path / "recipe.toml"
    path.write_text("ties = file")
    with pytest.raises(RecipeError, match=r"recipe\.toml.*line 1"):
        Recipe.from_file(path)


def test_every_key_is_documented():
    text = (Path(__file__).parents[1] / "docs" / "reference" / "recipe.md").read_text().split("## Rewards")[0]
    assert re.findall(r"^\| `(\w+)` \|", text, re.MULTILINE) == [key.name for key in fields(Recipe)]
