"""An index for searches of one or two letters, and the tables that Performance counts."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"
ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_PIECES = (
    "(WITH RECURSIVE places(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM places WHERE i < length({0})) "
    "SELECT group_concat(substr({0}, i, 1) || ' ' || substr({0}, i, 2) || ' ' || substr({0}, i, 3), ' ') FROM places)"
)
_ADD = f"INSERT INTO study_search (rowid, pieces) VALUES (new.id, {_PIECES.format('new.search_text')});"
_DROP = (
    "INSERT INTO study_search (study_search, rowid, pieces) "
    f"VALUES ('delete', old.id, {_PIECES.format('old.search_text')});"
)
SEARCH = {
    "sqlite": [
        *(f"DROP TRIGGER study_{event}" for event in ("added", "deleted", "renamed")),
        "DROP TABLE study_search",
        # This tokenizer divides at spaces, and takes every character outside ASCII for a letter.
        "CREATE VIRTUAL TABLE study_search USING fts5(pieces, content = '', tokenize = ascii, detail = none)",
        f"INSERT INTO study_search (rowid, pieces) SELECT id, {_PIECES.format('search_text')} FROM studies",
        f"CREATE TRIGGER study_added AFTER INSERT ON studies BEGIN {_ADD} END",
        f"CREATE TRIGGER study_deleted AFTER DELETE ON studies BEGIN {_DROP} END",
        "CREATE TRIGGER study_renamed AFTER UPDATE OF search_text ON studies WHEN old.search_text <> new.search_text "
        f"BEGIN {_DROP} {_ADD} END",
    ],
    "postgresql": [
        "CREATE FUNCTION short_pieces(text) RETURNS text[] LANGUAGE sql IMMUTABLE PARALLEL SAFE AS "
        "'SELECT string_to_array($1, NULL) || ARRAY(SELECT substr($1, generate_series(1, length($1) - 1), 2))'",
        'CREATE INDEX study_search_short ON studies USING gin ((short_pieces(search_text) COLLATE "C")) '
        "WITH (fastupdate = off)",
        "ANALYZE studies",
    ],
}


def upgrade() -> None:
    for statement in SEARCH[op.get_bind().dialect.name]:
        op.execute(statement)
    _add_labelled_results()
    _add_several_readers()


def _add_several_readers() -> None:
    study = sa.ForeignKey("studies.id", ondelete="CASCADE")
    op.create_table("several_readers", sa.Column("study_id", ID, study, primary_key=True))
    op.execute(
        "INSERT INTO several_readers SELECT i.study_id FROM readings r JOIN instances i ON i.id = r.instance_id "
        "WHERE r.origin = 'review' GROUP BY i.study_id HAVING count(DISTINCT r.reader_id) > 1"
    )


def _add_labelled_results() -> None:
    op.create_table(
        "labelled_results",
        sa.Column("study_id", ID, primary_key=True),
        *(sa.Column(name, sa.Text(), primary_key=True) for name in ("finding", "model")),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("label", "study_date", "scanner")),
        sa.Column("result", sa.Text()),
        sa.Column("probability", sa.Double()),
        sa.ForeignKeyConstraint(
            ["study_id", "finding"], ["study_labels.study_id", "study_labels.finding"], ondelete="CASCADE"
        ),
        sqlite_with_rowid=False,
    )
    op.execute(
        "INSERT INTO labelled_results (study_id, finding, model, label, study_date, scanner) "
        "SELECT s.id, l.finding, '', l.label, s.study_date, s.scanner "
        "FROM study_labels l JOIN studies s ON s.id = l.study_id"
    )
    op.execute(
        "INSERT INTO labelled_results (study_id, finding, model, label, study_date, scanner, result, probability) "
        "SELECT l.study_id, l.finding, f.model, l.label, l.study_date, l.scanner, f.result, f.probability "
        "FROM labelled_results l JOIN study_findings f ON f.study_id = l.study_id AND f.finding = l.finding "
        "WHERE f.model > ''"
    )
    columns = ["model", "finding", "label", "result", "study_date", "scanner", "probability"]
    op.create_index("ix_labelled_results_model", "labelled_results", columns)
