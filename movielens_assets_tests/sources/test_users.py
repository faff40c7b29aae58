import pytest

from movielens_assets.common.errors import SourceError
from movielens_assets_tests.sources.samples import parquet, users_of

USERS = [
    {"user_id": 1, "gender": "F", "age": "25", "occupation": "10", "zipcode": "02460"},
    {"user_id": 2, "gender": "M", "age": None, "occupation": "0", "zipcode": None},
    {"user_id": 3, "gender": "F", "age": "1", "occupation": "10", "zipcode": "T8H1N"},
]
SAME = {
    "1M": "1::F::25::10::02460\n2::M::::0::\n3::F::1::10::T8H1N\n",
    "100K": "1|25|F|10|02460\n2||M|0|\n3|1|F|10|T8H1N\n",
    "pandas": ",UserID,Gender,Age,Occupation,Zip-code\n"
    "0,1,F,25.0,10.0,02460\n1,2,M,,0.0,\n2,3,F,1.0,10.0,T8H1N\n",
    "any order, with repeats": "zip;sex;job;age;id\n"
    "T8H1N;f ;10;1;3\n02460;F;10;25;1\n;M;0;;2\n02460;F;10;2,5E+01;1\n",
    "parquet": parquet(
        {
            "userId": [1, 2, 3],
            "gender": ["F", "M", "F"],
            "age": [25.0, float("nan"), 1.0],
            "occupation": [10, 0, 10],
            "zip": ["02460", None, "T8H1N"],
        }
    ),
}


@pytest.mark.parametrize("form", SAME)
def test_a_resaved_file_gives_the_same_users(tmp_path, form):
    found = users_of(tmp_path, SAME[form])
    assert found == USERS
    assert list(found[0]) == list(USERS[0])


def test_zip_codes_are_text(tmp_path):
    codes = ["02460", "2460", "55455-1234", "T8H1N"]
    found = users_of(tmp_path, "".join(f"{user}::F::25::user::{code}\n" for user, code in enumerate(codes)))
    assert [user["zipcode"] for user in found] == codes


def test_only_the_columns_in_the_file_are_given(tmp_path):
    assert users_of(tmp_path, "userId,country,age,gender\n1,FR,30,\n") == [
        {"user_id": 1, "gender": None, "age": "30"}
    ]


BAD = {
    "1::F::25::10::1\n2::F::25::10::1\n1::M::25::10::1\n": "rows that differ for one user_id: 1\\.",
    "1::F::25::10::1\n2::F::25\n": "line 2: .* 'occupation' is missing",
    "1,F,25\n": "line 1: expected 5 fields",
}


@pytest.mark.parametrize("content", BAD)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content):
    with pytest.raises(SourceError, match=rf"users\.csv.*{BAD[content]}"):
        users_of(tmp_path, content)
