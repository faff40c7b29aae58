import pandas as pd
import pyarrow as pa
import pytest

from movielens_assets.common.errors import SourceError
from movielens_assets.sources import LogSchema, read_movies, read_users
from movielens_assets_tests.sources.samples import movies_of, opened, parquet, text, write

HEADER = "movieId,title,genres\n"


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8", "utf-8-sig", "utf-16"])
def test_accents_survive(tmp_path, encoding):
    content = "73::Misérables, Les (1995)::Drama\n".encode(encoding)
    assert movies_of(tmp_path, content) == [(73, "Misérables, Les (1995)", ["Drama"])]


TITLES = {
    "9::Space Opera: Part IV (1977)::Drama": "Space Opera: Part IV (1977)",
    '9::"Quoted" Start (1998)::Drama': '"Quoted" Start (1998)',
    '9::"Quoted"::Drama': '"Quoted"',
    "9::Cat:: Nine Lives (1983)::Drama": "Cat:: Nine Lives (1983)",
    "9::To Be Continued:::Drama": "To Be Continued:",
    "9::Film (1965)::Drama": "Film (1965)",
    "9,Cat:: Nine Lives | Two (1983),Drama": "Cat:: Nine Lives | Two (1983)",
    '9,"Cat, The ""Ninth""",Drama': 'Cat, The "Ninth"',
    '9, "Cat, The" , Drama': "Cat, The",
    '9,"The \\"Ninth\\" Cat, II",Drama': 'The "Ninth" Cat, II',
    "9,Cat, The (1983),Drama": "Cat, The (1983)",
    '9,"Two\nLines",Drama': "Two\nLines",
    '9\t"Quoted" Start, A\tDrama': '"Quoted" Start, A',
    "9;1,2,3;Drama": "1,2,3",
    "9.0,1984,Drama": "1984",
    "9,Pit №8 and Мир 👩,Drama": "Pit №8 and Мир 👩",
    "9,Cafe\u0301 ,Drama": "Café",
    "9,=1+1,Drama": "=1+1",
}


@pytest.mark.parametrize("line", TITLES)
@pytest.mark.parametrize("has_header", [False, True])
def test_a_title_is_kept_whole(tmp_path, line, has_header):
    separator = next(each for each in ("::", "\t", ";", ",") if line.lstrip("9.0").startswith(each))
    header = HEADER.replace(",", separator) * has_header
    found = movies_of(tmp_path, f"{header}{line}\n{separator.join(['10', 'Next', 'War'])}\n")
    assert found == [(9, TITLES[line], ["Drama"]), (10, "Next", ["War"])]


def test_na_is_a_title_and_placeholders_are_no_genre(tmp_path):
    found = movies_of(tmp_path, HEADER + "9,NA,(no genres listed)\n10,null,unknown\n11,,\n")
    assert found == [(9, "NA", []), (10, "null", []), (11, "", [])]


MOVIES = [(1, "A", ["Action", "Sci-Fi"]), (2, "B", []), (3, "C", ["Action"])]
FRAME = pd.DataFrame(MOVIES, columns=["movieId", "title", "genres"])


def flags(*positions):
    return "|".join("1" if position in positions else "0" for position in range(19))


SAME = {
    "any order, with repeats": HEADER + "3,C,Action\n1,A,Action|Sci-Fi\n2,B,\n3,C,Action\n",
    "other columns": "Catalogue\ngenre,year,name,id\nAction|Sci-Fi,1990,A,1\n,1991,B,2\nAction,1992,C,3\n",
    "spellings": HEADER + "1,A, Action | Sci-Fi |Action\n2,B,\\N\n3,C,ACTION.\n",
    "commas": HEADER + '1,A,"Action, Sci-Fi"\n2,B,\n3,C,Action\n',
    "spaces": HEADER + "1,A,Action Sci-Fi\n2,B,\n3,C,Action\n",
    "pandas' lists": FRAME.to_csv(),
    "100K": f"1|A|01-Jan-1995||http://a|{flags(1, 15)}\n2|B||||{flags(0)}\n3|C||||{flags(1)}\n",
    "flags under a header": "id,title,year,Action,Sci-Fi\n1,A,1990,1,1\n2,B,1991,0,0\n3,C,1992,1,0\n",
    "parquet lists": parquet(pa.Table.from_pandas(FRAME)),
    "parquet text": parquet(
        {"movieId": [1, 2, 3], "title": list("ABC"), "genres": ["Action|Sci-Fi", None, "Action"]}
    ),
}


@pytest.mark.parametrize("form", SAME)
def test_a_resaved_file_gives_the_same_movies(tmp_path, form):
    assert movies_of(tmp_path, SAME[form]) == MOVIES


def test_own_labels_keep_their_spaces_and_commas(tmp_path):
    found = movies_of(tmp_path, HEADER + '1,A,"Crime Drama|Food, Wine"\n2,B,Crime Drama\n')
    assert [row[2] for row in found] == [["Crime Drama", "Food, Wine"], ["Crime Drama"]]


def test_a_file_without_genres_has_none(tmp_path):
    assert movies_of(tmp_path, "movieId,title,year\n1,A,1990\n") == [(1, "A", [])]


def test_the_files_are_optional(tmp_path):
    source = opened(write(tmp_path, {"ratings.csv": text()}))
    assert read_movies(source, LogSchema()) is None and read_users(source, LogSchema()) is None


BAD = {
    HEADER + "1,A,Drama\n2,B,War\n1,A,War\n": "rows that differ for one movie_id: 1\\.",
    HEADER + "1,A,Drama\n2,B\n": "line 3: .* 'genres' is missing",
    HEADER + "1,A,Drama\ntwo,B,War\n": "line 3: movie_id 'two'",
    HEADER + "1,A,Drama,War\n": "line 2: expected 3 fields",
    HEADER + '1,"A,Drama\n2,B,War\n3,C",War\n': "line 2: a quote isn't closed",
    "1::A::Drama2::B::War\n3::C::War\n": "line 1: expected 3 fields",
    "1,A,1990\n2,B,1991\n": "years, such as .* where genres belong",
    "movieId,title,kind\n1,A,Action|War\n": "'kind' seems to hold genres",
    "movieId,title,Action\n1,A,1\n2,B,yes\n": "line 3: the genre flag Action 'yes' is not 0 or 1",
    HEADER + "1,A,\"[{'id': 1, 'name': 'War'}]\"\n": "are records",
    "title,genres\nA,Drama\n": "no column is called movie_id",
    HEADER: "is empty",
    "": "is empty",
    "<html><body>Sign in</body></html>": "an HTML page",
    b"1::\xe9::Drama\n2::\xc3\xa9::Drama\n": "line 2: this line is UTF-8 and others are not",
    b"1::A\x81\x8d::Drama\n": "Save it as UTF-8",
}


@pytest.mark.parametrize("content", BAD)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content):
    with pytest.raises(SourceError, match=rf"movies\.csv.*{BAD[content]}"):
        movies_of(tmp_path, content)
